/** An item that a `Ring` can hold. Both fields are undefined while it is in none. */
export interface Linked {
  previous: Linked | undefined;
  next: Linked | undefined;
}

/**
 * A set of short-lived items, as a doubly linked list. A `Set` that items pass through quickly keeps replacing its
 * table, and each old table points to the next. The young generation's collector must then keep them all, with
 * the requests that they held.
 */
export class Ring<Item extends Linked> {
  /** It closes the ring, and is no item itself. */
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

  /** Returns false if the item was not in the ring. */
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
