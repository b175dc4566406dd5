import { TypeOrmModule } from '@nestjs/typeorm';
import initSqlJs from 'sql.js';
import { run } from './app.js';

void run('database', [TypeOrmModule.forRoot({ type: 'sqljs', driver: initSqlJs })]);
