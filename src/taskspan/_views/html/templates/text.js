// Matches a text whatever its case, accents and spacing, as `_reading/query/text_search.py` does.

// Characters that Unicode normalization does not reduce to their plain form.
const PLAIN = {
  ø: "o", ł: "l", đ: "d", ħ: "h", ı: "i", ß: "ss", ς: "σ",
  "‘": "'", "’": "'", "“": '"', "”": '"', "‐": "-", "–": "-", "—": "-",
};
const NOT_PLAIN = new RegExp(`[${Object.keys(PLAIN).join("")}]`, "g");

function fold(text) {
  const withoutAccents = text.normalize("NFKD").toLowerCase().replace(/\p{M}/gu, "");
  return withoutAccents.replace(NOT_PLAIN, (letter) => PLAIN[letter]);
}

function escapeRegExp(text) {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
}

// Returns a pattern for the words of `text` with any spacing between them, or null if there are no words.
function patternFor(text) {
  const words = fold(text).split(/\s+/).filter(Boolean);
  if (!words.length) return null;
  return new RegExp(words.map(escapeRegExp).join("\\s+"), "g");
}

const foldedTexts = new WeakMap();

// Whether the elements of class "text" inside `element` match. Their text is folded once, and not for each key.
function matches(element, pattern) {
  if (!foldedTexts.has(element)) {
    const pieces = all(element, ".text").map((each) => each.textContent + (each.matches(".key") ? ":" : ""));
    foldedTexts.set(element, fold(pieces.join("\n")));
  }
  return foldedTexts.get(element).search(pattern) >= 0;
}

// Folding can change a text's length. This gives the offset in `text` of each position in the folded text.
function unfoldedOffsets(text) {
  const offsets = [];
  let offset = 0;
  for (const letter of text) {
    const foldedLength = letter < "\x80" ? 1 : fold(letter).length;
    for (let count = 0; count < foldedLength; count++) offsets.push(offset);
    offset += letter.length;
  }
  return offsets;
}

// Returns a range for each match in an element of class "text", up to `limit` of them.
function rangesIn(element, pattern, limit) {
  const node = element.firstChild;
  if (!node) return [];
  const found = [...fold(node.data).matchAll(pattern)].slice(0, limit);
  if (!found.length) return [];
  const offsets = unfoldedOffsets(node.data);
  return found.map((match) => new StaticRange({
    startContainer: node,
    startOffset: offsets[match.index],
    endContainer: node,
    endOffset: offsets[match.index + match[0].length] ?? node.length,
  }));
}
