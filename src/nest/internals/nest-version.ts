import * as common from '@nestjs/common';

/** True from Nest 12 on. Nest exports no version, so this looks for a class that came with 12.0. */
export const GLOBAL_GUARDS_REACH_GATEWAYS: boolean = 'StandardSchemaValidationPipe' in common;
