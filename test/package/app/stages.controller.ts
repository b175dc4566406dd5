import { type CallHandler, Controller, type ExecutionContext, Get } from '@nestjs/common';
import { RequestTimeoutException, UseInterceptors } from '@nestjs/common';
import { RateLimit } from 'nestjs-rate-limits';
import { throwError, timeout } from 'rxjs';

const impatient = {
  intercept: (_context: ExecutionContext, next: CallHandler) =>
    next.handle().pipe(timeout({ first: 10, with: () => throwError(() => new RequestTimeoutException()) })),
};

@Controller()
export class StagesController {
  private finishExport = (): void => {};

  @Get('account')
  @RateLimit([{ maxRequests: 4 }, { maxRequests: 1, keyFunction: (req) => req.user }])
  account(): void {}

  @Get('export')
  @UseInterceptors(impatient)
  @RateLimit({ strategy: 'concurrency', maxRequests: 1 })
  export(): Promise<void> {
    return new Promise((resolve) => (this.finishExport = resolve));
  }

  @Get('export/finish')
  finish(): void {
    this.finishExport();
  }
}
