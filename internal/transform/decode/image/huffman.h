// Huffman decoding of baseline JPEG blocks. It is most of an image's cost, and a crop must pass over all blocks above
// and beside it. libjpeg decodes one symbol a look-up, wanted or not; these tables give two, or skip several.
// With scan.c, random crops come 2.5x as fast as from libjpeg-turbo 2.1's own cropping (make bench ARGS=decode).
#ifndef HEADRACE_HUFFMAN_H
#define HEADRACE_HUFFMAN_H

#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

#include "turbo.h"

enum {
  // Bits that index each table. More gain nothing, and take longer to fill for a file with its own codes.
  PAIR_BITS = 10,
  SKIP_BITS = 11,
  SINGLE_BITS = 9,
  LAST = 63,         // a block's last coefficient
  NO_ENTRY = 64,     // as an advance: the code is longer than the table's index
  ENDS_BLOCK = 128,  // added to an advance
  MAX_BLOCK_BYTES = 256,
};

// Up to two AC symbols. The first lies wholly in the index; the last one's value may reach beyond it.
typedef struct {
  uint8_t bits, advance, first_advance, unused;
  int16_t first_value;
  uint16_t last_mask;
} pair_entry;

typedef struct {
  uint8_t bits, advance;
} skip_entry;

typedef struct {
  uint8_t counts[17], symbols[256];  // as in the file
  uint16_t singles[1 << SINGLE_BITS]; // length << 8 | symbol
  uint32_t limits[17];               // the first 16 bits that are no code of this length or less
  int32_t offsets[17];               // from a code to its place in symbols
} code_table;

typedef struct {
  code_table codes;
  pair_entry pairs[1 << PAIR_BITS];
  skip_entry skips[1 << SKIP_BITS];
} ac_table;

// Both take a table that libjpeg has checked, and do nothing if it is the one that they hold.
int hr_prepare_codes(code_table *table, const JHUFF_TBL *stored);
void hr_prepare_ac(ac_table *table, const JHUFF_TBL *stored);

// Reads bytes from which the stuffing was removed. Between calls it holds at least 25 bits.
typedef struct {
  const uint8_t *next;
  uint64_t bits;
  unsigned count;
} bit_reader;

HR_INLINE void refill(bit_reader *in) {
  uint64_t word;
  memcpy(&word, in->next, sizeof word);
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
  word = __builtin_bswap64(word);
#endif
  in->bits |= word >> in->count;
  in->next += (in->count ^ 63) >> 3;
  in->count |= 56;
}

// Takes 1 to 31 bits. Refilling here, after the look-up has started, keeps it off the critical path.
HR_INLINE unsigned take(bit_reader *in, unsigned count) {
  refill(in);
  unsigned taken = in->bits >> (-count & 63);
  in->bits <<= count;
  in->count -= count;
  return taken;
}

HR_INLINE int signed_value(unsigned bits, unsigned mask) {
  int value = bits & mask;
  return value - (mask & ((value * 2 - (int)mask) >> 31));
}

// Returns the symbol, or -1 where the bits are no code.
HR_INLINE int read_symbol(bit_reader *in, const code_table *table, int *value) {
  unsigned entry = table->singles[in->bits >> (64 - SINGLE_BITS)], length = entry >> 8, symbol = entry & 255;
  if (__builtin_expect(!entry, 0)) {
    unsigned ahead = in->bits >> 48;
    for (length = SINGLE_BITS + 1; ahead >= table->limits[length]; length++)
      if (length == 16) return -1;
    symbol = table->symbols[(ahead >> (16 - length)) + table->offsets[length]];
  }
  *value = signed_value(take(in, length + (symbol & 15)), (1u << (symbol & 15)) - 1);
  return symbol;
}

HR_INLINE int ends_block(int symbol) { return (symbol & 15) == 0 && symbol != 0xf0; }

extern const uint8_t hr_zigzag[64];

// Reads the AC coefficients into a zeroed block, or passes over them if it is NULL. Returns 0 if they are damaged.
HR_INLINE int read_ac(bit_reader *in, const ac_table *table, JCOEF *block) {
  for (size_t at = 0;;) {
    if (block) {
      const pair_entry *entry = &table->pairs[in->bits >> (64 - PAIR_BITS)];
      size_t next = at + entry->advance;
      if (__builtin_expect(next < LAST, 1)) {
        int value = signed_value(take(in, entry->bits), entry->last_mask);
        block[hr_zigzag[at + entry->first_advance]] = entry->first_value;
        block[hr_zigzag[at = next]] = value;
        continue;
      }
      if (next - ENDS_BLOCK < LAST) {
        take(in, entry->bits);
        block[hr_zigzag[at + entry->first_advance]] = entry->first_value;
        return 1;
      }
    } else {
      const skip_entry *entry = &table->skips[in->bits >> (64 - SKIP_BITS)];
      size_t next = at + entry->advance;
      if (__builtin_expect(next < LAST, 1)) {
        take(in, entry->bits);
        at = next;
        continue;
      }
      if (next - ENDS_BLOCK < LAST) {
        take(in, entry->bits);
        return 1;
      }
    }
    // A long code, or the block's last coefficient, after which the entry's other symbols are not AC symbols.
    int value, symbol = read_symbol(in, &table->codes, &value);
    if (symbol < 0) return 0;
    if (ends_block(symbol)) return 1;
    at += (symbol >> 4) + 1;
    if (at > LAST) return 0;
    if (block) block[hr_zigzag[at]] = value;
    if (at == LAST) return 1;
  }
}

// Decodes the request into YCbCr planes, after jpeg_start_decompress for raw data. Returns 0 at anything unusual.
int hr_can_scan(j_decompress_ptr jpeg);
int hr_scan(j_decompress_ptr jpeg, hr_scratch *scratch, hr_request request, hr_picture *picture);

#endif
