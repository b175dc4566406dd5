import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { freePort } from './free-port.js';
import { findProgram } from './programs.js';
import { startServer, type TestServer } from './servers/index.js';

export interface ProxyOptions {
  /** Whether connections to the upstreams are reused. Default: true. */
  keepAlive?: boolean;
  /** Whether nginx reads a whole body before it passes it on. Default: true. HAProxy never does. */
  buffers?: boolean;
  /** Whether nginx serves HTTPS, with a certificate that it signs itself. Default: false. */
  tls?: boolean;
}

const CERTIFICATE = 'req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout key.pem -out cert.pem';

const running: TestServer[] = [];

afterEach(() => Promise.all(running.splice(0).map((proxy) => proxy.stop())));

function nginxConfig(port: number, hosts: string[], { keepAlive = true, buffers = true, tls }: ProxyOptions) {
  const paths = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((use) => `${use}_temp_path .;`);
  return `daemon off; master_process off; pid nginx.pid; error_log errors.log; events {}
    http {
      access_log off; client_max_body_size 0; ${paths.join(' ')}
      upstream app { ${hosts.map((host) => `server ${host};`).join(' ')} ${keepAlive ? 'keepalive 16;' : ''} }
      server {
        listen 127.0.0.1:${port} ${tls ? 'ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem' : ''};
        location / {
          proxy_pass http://app;
          proxy_request_buffering ${buffers ? 'on' : 'off'};
          proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
          ${keepAlive ? 'proxy_http_version 1.1; proxy_set_header Connection "";' : ''}
        }
      }
    }`;
}

function haproxyConfig(port: number, hosts: string[], { keepAlive = true }: ProxyOptions) {
  return `global
    maxconn 200
  listen app
    bind 127.0.0.1:${port}
    mode http
    timeout connect 20s
    timeout client 20s
    timeout server 20s
    option forwardfor
    ${keepAlive ? 'http-reuse always' : 'option http-server-close'}
    ${hosts.map((host, index) => `server app${index} ${host}`).join('\n')}\n`;
}

/** A real proxy that balances over the apps at `upstreams`. It is stopped after the test. */
export async function startProxy(name: 'nginx' | 'haproxy', upstreams: string[], options: ProxyOptions = {}) {
  const hosts = upstreams.map((url) => new URL(url).host);
  const port = await freePort();
  let errorLog = '';
  const ping = async () => {
    const socket = connect(port, '127.0.0.1');
    await once(socket, 'connect');
    socket.destroy();
  };
  const proxy = await startServer({
    name,
    isInstalled: () => !!findProgram(name),
    async prepare(directory) {
      if (options.tls) execFileSync('openssl', CERTIFICATE.split(' '), { cwd: directory, stdio: 'ignore' });
      const config = join(directory, 'proxy.conf');
      writeFileSync(config, (name === 'nginx' ? nginxConfig : haproxyConfig)(port, hosts, options));
      writeFileSync((errorLog = join(directory, 'errors.log')), '');
      const args = name === 'nginx' ? ['-p', directory, '-c', config, '-e', errorLog] : ['-db', '-f', config];
      const daemons = [{ command: findProgram(name)!, args, ping }];
      return { url: `${options.tls ? 'https' : 'http'}://127.0.0.1:${port}`, ports: [port], daemons };
    },
  });
  running.push(proxy);
  return { url: proxy.url, nginxErrors: () => readFileSync(errorLog, 'utf8') };
}
