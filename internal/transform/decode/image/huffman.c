//go:build turbo && cgo

#include "huffman.h"

const uint8_t hr_zigzag[64] = {0,  1,  8,  16, 9,  2,  3,  10, 17, 24, 32, 25, 18, 11, 4,  5,  12, 19, 26, 33, 40, 48,
                               41, 34, 27, 20, 13, 6,  7,  14, 21, 28, 35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23,
                               30, 37, 44, 51, 58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63};

// Returns whether the table changed.
int hr_prepare_codes(code_table *table, const JHUFF_TBL *stored) {
  int total = 0;
  for (int length = 1; length <= 16; length++) total += stored->bits[length];
  if (!memcmp(table->counts + 1, stored->bits + 1, 16) && !memcmp(table->symbols, stored->huffval, total) && total) return 0;
  memcpy(table->counts, stored->bits, sizeof table->counts);
  memcpy(table->symbols, stored->huffval, total);
  memset(table->singles, 0, sizeof table->singles);
  for (int length = 1, code = 0, index = 0; length <= 16; length++, code <<= 1) {
    table->offsets[length] = index - code;
    for (int i = 0; i < table->counts[length]; i++, code++, index++) {
      int spare = SINGLE_BITS - length;
      for (int rest = 0; spare >= 0 && rest < 1 << spare; rest++)
        table->singles[code << spare | rest] = length << 8 | table->symbols[index];
    }
    table->limits[length] = (uint32_t)code << (16 - length);
  }
  return 1;
}

// Codes are canonical: in order of length, each takes the next range of a table's indexes.
#define FOR_EACH_CODE(codes, longest)                            \
  for (int length = 1, index = 0; length <= (longest); length++) \
    for (int end = index + (codes)->counts[length]; index < end; index++)

static int advance_of(int symbol) { return ends_block(symbol) ? ENDS_BLOCK : (symbol >> 4) + 1; }

// Fills the 2^spare entries that follow the symbols in before, which stay where no further code fits.
static void fill_skips(skip_entry *entries, const code_table *codes, int spare, skip_entry before) {
  skip_entry *stop = entries + (1 << spare);
  FOR_EACH_CODE(codes, spare) {
    int symbol = codes->symbols[index], size = symbol & 15, left = spare - length - size;
    skip_entry entry = {before.bits + length + size, before.advance + advance_of(symbol)};
    int filled = 1, range = 1 << (spare - length);
    // The limit keeps an advance below NO_ENTRY.
    if (left > 0 && entry.advance < NO_ENTRY - 16) {
      fill_skips(entries, codes, left, entry);
      filled = 1 << left;
    } else {
      entries[0] = entry;
    }
    for (; filled < range; filled *= 2) memcpy(entries + filled, entries, filled * sizeof *entries);
    entries += range;
  }
  if (!before.bits) before.advance = NO_ENTRY;
  while (entries < stop) *entries++ = before;
}

static pair_entry *repeat(pair_entry *entries, pair_entry entry, int count) {
  for (int i = 0; i < count; i++) entries[i] = entry;
  return entries + count;
}

static pair_entry alone(int symbol, int length) {
  int size = symbol & 15, advance = advance_of(symbol);
  // The first value is a zero for the next coefficient, which is zero anyway.
  return (pair_entry){.bits = length + size, .advance = advance, .first_advance = 1, .last_mask = (1 << size) - 1};
}

static void fill_seconds(pair_entry *entries, const code_table *codes, pair_entry first, int value) {
  int spare = PAIR_BITS - first.bits;
  pair_entry *stop = entries + (1 << spare);
  FOR_EACH_CODE(codes, spare) {
    pair_entry pair = alone(codes->symbols[index], length);
    pair.bits += first.bits;
    pair.advance += first.advance;
    pair.first_advance = first.advance;
    pair.first_value = value;
    entries = repeat(entries, pair, 1 << (spare - length));
  }
  repeat(entries, first, stop - entries);
}

static void fill_pairs(pair_entry *entries, const code_table *codes) {
  pair_entry *stop = entries + (1 << PAIR_BITS);
  FOR_EACH_CODE(codes, PAIR_BITS) {
    pair_entry first = alone(codes->symbols[index], length);
    if (first.bits >= PAIR_BITS || first.advance == ENDS_BLOCK) {
      entries = repeat(entries, first, 1 << (PAIR_BITS - length));
      continue;
    }
    for (unsigned bits = 0; bits <= first.last_mask; bits++, entries += 1 << (PAIR_BITS - first.bits))
      fill_seconds(entries, codes, first, signed_value(bits, first.last_mask));
  }
  repeat(entries, (pair_entry){.advance = NO_ENTRY}, stop - entries);
}

void hr_prepare_ac(ac_table *table, const JHUFF_TBL *stored) {
  if (!hr_prepare_codes(&table->codes, stored)) return;
  fill_pairs(table->pairs, &table->codes);
  fill_skips(table->skips, &table->codes, SKIP_BITS, (skip_entry){0, 0});
}
