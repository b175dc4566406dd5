import { readFile } from 'node:fs/promises';
import { extname, join } from 'node:path';
import type { Response } from 'express';

/** Sets the headers for a file of ./public, and gives its text for the handler to return. */
export function servePublicFile(name: string, res: Response): Promise<string> {
  res.type(extname(name)).header('Content-Security-Policy', "default-src 'self'; img-src data:");
  return readFile(join(__dirname, 'public', name), 'utf8');
}
