import { storeContract } from 'nestjs-rate-limits/testing';
import { describeSharedEngines, type Place } from '../support/engines.js';
import { connect, type Connection } from '../support/stores.js';

/** Runs the contract. Its cases share a table or key prefix, and each gets a connection of its own. */
function passesContract(newPlace: () => Place): void {
  let place: Place;
  let connection: Connection;
  beforeAll(() => void (place = newPlace()));
  afterEach(() => connection.close());

  const cases = storeContract(async () => {
    connection = await connect(place.target, place.url, { store: place.store });
    return connection.store;
  });
  for (const { name, run } of cases) it(name, run);
}

describeSharedEngines(passesContract);

describe('sql.js', () => passesContract(() => ({ target: 'sqljs', url: '', store: {} })));
