import type { Type } from '@nestjs/common';

/** Returns the filters that `@UseFilters()` binds to a class or handler. Nest has no public way to read them. */
export function filtersOn(target: object): unknown[] {
  return (Reflect.getMetadata('__exceptionFilters__', target) as unknown[] | undefined) ?? [];
}

/** Returns the classes in a filter's `@Catch()`, except any that a circular import left undefined. */
export function caughtBy(filterType: object): Type[] {
  const caught = Reflect.getMetadata('__filterCatchExceptions__', filterType) as Type[] | undefined;
  return caught?.filter((type) => typeof type === 'function') ?? [];
}
