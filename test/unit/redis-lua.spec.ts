import { spawnSync } from 'node:child_process';
import { COMMANDS_SCRIPT } from '../../src/stores/redis/lua/commands-script.js';
import { LIST_RECORDS_SCRIPT, WRITE_RECORD_SCRIPT } from '../../src/stores/redis/lua/records-script.js';
import { describeIfInstalled } from '../support/left-out.js';

const REDIS_GLOBALS = ['redis', 'KEYS', 'ARGV', 'cjson', 'cmsgpack', 'struct'];

describeIfInstalled('luacheck', 'the assembled Lua', (luacheck) => {
  function warningsOf(script: string): string {
    const options = ['--no-config', '--std', 'lua51', '--formatter', 'plain', '--codes'];
    // The layout is an accident of how the pieces are pasted together.
    const ignored = ['--ignore', '6..', '--read-globals', ...REDIS_GLOBALS];
    const { stdout, stderr } = spawnSync(luacheck, ['-', ...options, ...ignored], { input: script });
    return `${stdout}${stderr}`.trim();
  }

  it.each(Object.entries({ COMMANDS_SCRIPT, WRITE_RECORD_SCRIPT, LIST_RECORDS_SCRIPT }))(
    '%s has no warnings',
    (_, script) => expect(warningsOf(script)).toBe(''),
  );

  it('would have one for a misspelt variable', () => {
    expect(warningsOf(COMMANDS_SCRIPT.replace('used = spent', 'used = spend'))).toMatch(/variable 'spend'/);
  });
});
