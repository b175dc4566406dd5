export const BODY: string;
export const SCRIPT: string;
export const STYLES: string;
