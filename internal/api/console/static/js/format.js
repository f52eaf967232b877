// Words for numbers, times and errors.

export function bytes(count) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];
  const power = Math.min(units.length - 1, Math.floor(Math.log2(Math.max(count, 1)) / 10));
  return `${Number((count / 1024 ** power).toFixed(1))} ${units[power]}`;
}

export const memory = (vm) => bytes(vm.memory * 2 ** 20);

export const plural = (count, word) => `${count} ${word}${count === 1 ? '' : 's'}`;

const dates = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'short' });

export const date = (text) => dates.format(new Date(text));

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** The server's errors are clauses, as the CLI prints them. */
export const sentence = (text) => text.replace(/^vm /, 'VM ').replace(/^[a-z]+ /, capital).replace(/[^.?]$/, '$&.');
