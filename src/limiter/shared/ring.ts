/** An item that a `Ring` can hold. Both fields are undefined while it is not in a ring. */
export interface Linked {
  previous: Linked | undefined;
  next: Linked | undefined;
}

/**
 * A set of short-lived items, kept as a circular doubly linked list. It is used instead of a `Set`, which keeps
 * replacing its internal table when items pass through quickly. Each old table points to the next, so V8's
 * minor garbage collection retains them all, and the requests that they held.
 */
export class Ring<Item extends Linked> {
  /** A sentinel node, which comes before the first item and after the last. */
  private readonly head: Linked = { previous: undefined, next: undefined };

  constructor() {
    this.head.previous = this.head.next = this.head;
  }

  get isEmpty(): boolean {
    return this.head.next === this.head;
  }

  add(item: Item): void {
    const { head } = this;
    item.previous = head.previous;
    item.next = head;
    head.previous!.next = item;
    head.previous = item;
  }

  /** Removes the item. Returns false if it was not in the ring. */
  delete(item: Item): boolean {
    const { previous, next } = item;
    if (!previous || !next) return false;
    previous.next = next;
    next.previous = previous;
    item.previous = item.next = undefined;
    return true;
  }

  /** The items, oldest first. */
  toArray(): Item[] {
    const items: Item[] = [];
    for (let item = this.head.next!; item !== this.head; item = item.next!) items.push(item as Item);
    return items;
  }
}
