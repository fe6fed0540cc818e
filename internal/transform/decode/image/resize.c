//go:build turbo && cgo

// The loops of kernels.go: with AVX2, and in plain C that compilers vectorise. All three give the same bytes.
#include <string.h>

#include "turbo.h"

enum { WEIGHT_BITS = 14, HALF = 1 << (WEIGHT_BITS - 1) };

typedef struct {
  const int32_t *first, *counts;
  const int16_t *weights;
  int taps, outputs;
} filter;

// Gives row i of the output, at the source's width.
static void blend_rows(uint8_t *restrict out, const uint8_t *pix, size_t stride, int width, filter y, int i) {
  enum { CHUNK = 256 };
  for (int left = 0; left < width; left += CHUNK) {
    int count = width - left < CHUNK ? width - left : CHUNK;
    int32_t sums[CHUNK];
    for (int x = 0; x < count; x++) sums[x] = HALF;
    for (int tap = 0; tap < y.counts[i]; tap++) {
      const uint8_t *row = pix + (y.first[i] + tap) * stride + left;
      int16_t weight = y.weights[(size_t)i * y.taps + tap];
      for (int x = 0; x < count; x++) sums[x] += weight * (int16_t)row[x];
    }
    for (int x = 0; x < count; x++) out[left + x] = sums[x] >> WEIGHT_BITS;
  }
}

static void blend_columns(uint8_t *restrict out, const uint8_t *row, filter x) {
  for (int i = 0; i < x.outputs; i++) {
    const int16_t *weights = x.weights + (size_t)i * x.taps;
    const uint8_t *samples = row + x.first[i];
    // There are at least four taps, and the row is padded for those whose weight is zero.
    int32_t sum = HALF + weights[0] * samples[0] + weights[1] * samples[1] + weights[2] * samples[2] + weights[3] * samples[3];
    for (int tap = 4; tap < x.counts[i]; tap++) sum += weights[tap] * samples[tap];
    out[i] = sum >> WEIGHT_BITS;
  }
}

#ifdef __x86_64__
#include <immintrin.h>

int hr_has_avx2(void) { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"); }

HR_AVX2 HR_INLINE __m256i load(const void *from) { return _mm256_loadu_si256(from); }

HR_AVX2 HR_INLINE __m256i add_products(__m256i sum, __m256i samples, __m256i weights) {
  return _mm256_add_epi32(sum, _mm256_madd_epi16(samples, weights));
}

HR_AVX2 HR_INLINE __m256i to_bytes(const __m256i sums[4]) {
  return _mm256_packus_epi16(
      _mm256_packs_epi32(_mm256_srai_epi32(sums[0], WEIGHT_BITS), _mm256_srai_epi32(sums[1], WEIGHT_BITS)),
      _mm256_packs_epi32(_mm256_srai_epi32(sums[2], WEIGHT_BITS), _mm256_srai_epi32(sums[3], WEIGHT_BITS)));
}

// Needs a width of 32. The last 32 columns may overlap those before them.
HR_AVX2 HR_INLINE void blend_taps(uint8_t *restrict out, const uint8_t *pix, size_t stride, int width, const int16_t *weights, int count) {
  const __m256i zero = _mm256_setzero_si256(), half = _mm256_set1_epi32(HALF);
  for (int x = 0; x < width; x += 32) {
    if (x > width - 32) x = width - 32;
    __m256i sums[4] = {half, half, half, half};
    for (int tap = 0; tap < count; tap += 2) {
      const uint8_t *row = pix + tap * stride + x;
      int32_t two;
      memcpy(&two, weights + tap, sizeof two);
      __m256i pair = _mm256_set1_epi32(two), upper = load(row), lower = load(tap + 1 < count ? row + stride : row);
      __m256i low = _mm256_unpacklo_epi8(upper, lower), high = _mm256_unpackhi_epi8(upper, lower);
      sums[0] = add_products(sums[0], _mm256_unpacklo_epi8(low, zero), pair);
      sums[1] = add_products(sums[1], _mm256_unpackhi_epi8(low, zero), pair);
      sums[2] = add_products(sums[2], _mm256_unpacklo_epi8(high, zero), pair);
      sums[3] = add_products(sums[3], _mm256_unpackhi_epi8(high, zero), pair);
    }
    _mm256_storeu_si256((__m256i *)(out + x), to_bytes(sums));
  }
}

HR_AVX2 static void blend_rows_avx2(uint8_t *out, const uint8_t *pix, size_t stride, int width, filter y, int i) {
  const int16_t *weights = y.weights + (size_t)i * y.taps;
  pix += y.first[i] * stride;
  switch (y.counts[i]) {
    case 2: blend_taps(out, pix, stride, width, weights, 2); break;
    case 3: blend_taps(out, pix, stride, width, weights, 3); break;
    case 4: blend_taps(out, pix, stride, width, weights, 4); break;
    default: blend_taps(out, pix, stride, width, weights, y.counts[i]);
  }
}

// Eight outputs. Each half of a vector picks the samples of four of them from 16 bytes of the row.
typedef struct {
  int32_t starts[2], first_output;
  uint32_t picks[8];
  uint32_t weights[][8]; // for each pair of taps
} group;

typedef struct {
  uint8_t *groups;
  int count, pairs;
  int near; // 16 bytes hold all taps of four outputs
} column_plan;

static size_t group_bytes(int pairs) { return sizeof(group) + 32 * (size_t)pairs; }

// Has no pairs if the samples of neighbouring outputs lie too far apart.
static column_plan plan_columns(uint8_t *memory, filter x) {
  int longest = 0;
  for (int i = 0; i < x.outputs; i++) longest = x.counts[i] > longest ? x.counts[i] : longest;
  column_plan plan = {memory, (x.outputs + 7) / 8, (longest + 1) / 2, 1};
  for (int number = 0; number < plan.count; number++) {
    group *g = (group *)(memory + number * group_bytes(plan.pairs));
    g->first_output = 8 * number + 8 > x.outputs ? x.outputs - 8 : 8 * number;
    const int32_t *first = x.first + g->first_output;
    g->starts[0] = first[0] < first[3] ? first[0] : first[3];
    g->starts[1] = first[4] < first[7] ? first[4] : first[7];
    for (int lane = 0; lane < 8; lane++) {
      uint32_t offset = first[lane] - g->starts[lane / 4];
      if (offset > 14) return (column_plan){0};
      plan.near &= offset + 2 * plan.pairs <= 16;
      g->picks[lane] = 0x80018000 + offset * 0x10001;
      const int16_t *weights = x.weights + (size_t)(g->first_output + lane) * x.taps;
      for (int pair = 0; pair < plan.pairs; pair++) memcpy(&g->weights[pair][lane], weights + 2 * pair, 4);
    }
  }
  return plan;
}

HR_AVX2 HR_INLINE void blend_groups(uint8_t *out, const uint8_t *rows, size_t stride, size_t outputs, column_plan plan, int pairs, int near) {
  const __m256i half = _mm256_set1_epi32(HALF), by_row = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
  for (int number = 0; number < plan.count; number++) {
    const group *g = (group *)(plan.groups + number * group_bytes(pairs));
    __m256i sums[4] = {half, half, half, half}, samples[4], picks = load(g->picks);
    for (int pair = 0; pair < pairs; pair++) {
      for (int r = 0; r < 4; r++) {
        const uint8_t *row = rows + r * stride + 2 * pair;
        if (!near || pair == 0) {
          samples[r] = _mm256_castsi128_si256(_mm_loadu_si128((const __m128i *)(row + g->starts[0])));
          samples[r] = _mm256_inserti128_si256(samples[r], _mm_loadu_si128((const __m128i *)(row + g->starts[1])), 1);
        }
        sums[r] = add_products(sums[r], _mm256_shuffle_epi8(samples[r], picks), load(g->weights[pair]));
      }
      if (near) picks = _mm256_add_epi16(picks, _mm256_set1_epi16(2));
    }
    __m256i bytes = _mm256_permutevar8x32_epi32(to_bytes(sums), by_row);
    __m128i upper = _mm256_castsi256_si128(bytes), lower = _mm256_extracti128_si256(bytes, 1);
    uint8_t *to = out + g->first_output;
    _mm_storel_pi((__m64 *)to, _mm_castsi128_ps(upper));
    _mm_storeh_pi((__m64 *)(to + outputs), _mm_castsi128_ps(upper));
    _mm_storel_pi((__m64 *)(to + 2 * outputs), _mm_castsi128_ps(lower));
    _mm_storeh_pi((__m64 *)(to + 3 * outputs), _mm_castsi128_ps(lower));
  }
}

// Four rows at a time. The usual filters get unrolled loops.
HR_AVX2 static void blend_columns_avx2(uint8_t *out, const uint8_t *rows, size_t stride, int outputs, column_plan plan) {
  switch (plan.near ? plan.pairs : 0) {
    case 1: blend_groups(out, rows, stride, outputs, plan, 1, 1); break;
    case 2: blend_groups(out, rows, stride, outputs, plan, 2, 1); break;
    case 3: blend_groups(out, rows, stride, outputs, plan, 3, 1); break;
    default: blend_groups(out, rows, stride, outputs, plan, plan.pairs, 0);
  }
}

static int resize_avx2(hr_buffer *memory, uint8_t *out, const uint8_t *pix, size_t stride, int width, filter x, filter y) {
  size_t padded = ((size_t)width + x.taps + 16 + 63) / 64 * 64;
  uint8_t *rows = hr_reserve(memory, 4 * padded + (x.outputs / 8 + 1) * group_bytes(x.taps / 2));
  if (!rows) return 0;
  column_plan plan = plan_columns(rows + 4 * padded, x);
  for (int top = 0; top < y.outputs; top += 4) {
    if (top > y.outputs - 4) top = y.outputs - 4;
    uint8_t *line = out + (size_t)top * x.outputs;
    for (int r = 0; r < 4; r++) (width < 32 ? blend_rows : blend_rows_avx2)(rows + r * padded, pix, stride, width, y, top + r);
    if (plan.pairs) blend_columns_avx2(line, rows, padded, x.outputs, plan);
    for (int r = 0; !plan.pairs && r < 4; r++) blend_columns(line + r * x.outputs, rows + r * padded, x);
  }
  return 1;
}
#else
int hr_has_avx2(void) { return 0; }
#endif

int hr_resize(hr_scratch *scratch, int simd, uint8_t *out, const uint8_t *pix, size_t stride, int width,
              const int32_t *x_first, const int32_t *x_counts, const int16_t *x_weights, int x_taps, int x_outputs,
              const int32_t *y_first, const int32_t *y_counts, const int16_t *y_weights, int y_taps, int y_outputs) {
  filter x = {x_first, x_counts, x_weights, x_taps, x_outputs}, y = {y_first, y_counts, y_weights, y_taps, y_outputs};
#ifdef __x86_64__
  if (simd && x.outputs >= 8 && y.outputs >= 4) return resize_avx2(&scratch->rows, out, pix, stride, width, x, y);
#endif
  uint8_t *row = hr_reserve(&scratch->rows, (size_t)width + x.taps);
  if (!row) return 0;
  for (int i = 0; i < y.outputs; i++) {
    blend_rows(row, pix, stride, width, y, i);
    blend_columns(out + (size_t)i * x.outputs, row, x);
  }
  return 1;
}
