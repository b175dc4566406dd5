import type { Type } from '@nestjs/common';

/** The classes and instances that `@UseFilters()` binds to a class or handler. Nothing public reads them. */
export function filtersOn(target: object): unknown[] {
  return (Reflect.getMetadata('__exceptionFilters__', target) as unknown[] | undefined) ?? [];
}

/** The classes in a filter's `@Catch()`. One that a circular import left undefined is left out. */
export function caughtBy(filterType: object): Type[] {
  const caught = Reflect.getMetadata('__filterCatchExceptions__', filterType) as Type[] | undefined;
  return caught?.filter((type) => typeof type === 'function') ?? [];
}
