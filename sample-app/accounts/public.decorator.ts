import { type CustomDecorator, SetMetadata } from '@nestjs/common';

export const IS_PUBLIC = 'isPublic';

/** Lets a controller or handler be called with no API key. Its rate limits still apply. */
export const Public = (): CustomDecorator => SetMetadata(IS_PUBLIC, true);
