import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';

/** Stands for work that takes a while, and much memory. */
@Injectable()
export class Exporter {
  run(): Promise<string[]> {
    return sleep(500, ['sales', 'stock']);
  }
}
