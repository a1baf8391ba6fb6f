// What a typed search finds, in the report and in the SVG alike.

/** Whether the text is these pieces in order, with anything between them. @param {string} text @param {string[]} pieces */
function isMadeOf(text, pieces) {
  const last = pieces[pieces.length - 1];
  if (!text.startsWith(pieces[0])) return false;
  let at = pieces[0].length;
  for (const piece of pieces.slice(1, -1)) {
    at = text.indexOf(piece, at);
    if (at < 0) return false;
    at += piece.length;
  }
  return text.length - last.length >= at && text.endsWith(last);
}

/**
 * A word is found anywhere in a text, also when it is spelt as in PHP code: `\App\Repo->find()`. With a `*`, it must
 * match as in the commands: the whole text, or all that follows a namespace, a class or a directory.
 * @param {string} word in lower case
 * @returns {(text: string) => boolean}
 */
function wordFinder(word) {
  const name = word.replace(/^\\+/, "").replace(/\(\)$/, "").replaceAll("->", "::") || word;
  const pieces = name.split("*");
  const patterns = pieces.length < 2 ? [] : ["\\", "::", "/"].map((lead) => ["", lead + pieces[0], ...pieces.slice(1)]);
  if (pieces.length > 1) patterns.push(pieces);
  return (text) => text.includes(word) || text.includes(name) || patterns.some((pattern) => isMadeOf(text, pattern));
}

/**
 * A test for functions that have every typed word, in any letter case. A word with a `/` or a `.` may be in the path.
 * @param {string} typed
 * @returns {((name: string, path: string | null) => boolean) | undefined} nothing if no word was typed
 */
export function searchFor(typed) {
  const words = typed.toLowerCase().split(/\s+/).filter(Boolean);
  if (words.length === 0) return undefined;
  const finders = words.map((word) => ({ finds: wordFinder(word), mayBePath: /[/.]/.test(word) }));
  return (name, path) =>
    finders.every(
      ({ finds, mayBePath }) => finds(name.toLowerCase()) || (mayBePath && path !== null && finds(path.toLowerCase())),
    );
}
