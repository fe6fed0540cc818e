//go:build turbo && cgo

// The usual JPEG, baseline with one scan, straight into YCbCr planes. libjpeg reads the headers and does the inverse
// DCT; nothing is upsampled or converted before the resize.
#include "huffman.h"

// The start of libjpeg's struct jpeg_inverse_dct, unchanged since libjpeg 6. Not every package installs its header.
typedef void (*inverse_dct)(j_decompress_ptr, jpeg_component_info *, JCOEFPTR, JSAMPARRAY, JDIMENSION);
typedef struct {
  void (*start_pass)(j_decompress_ptr);
  inverse_dct methods[MAX_COMPONENTS];
} dct_module;

#if JPEG_LIB_VERSION >= 70
#define BLOCK_SIDE(component) ((component)->DCT_h_scaled_size)
#else
#define BLOCK_SIDE(component) ((component)->DCT_scaled_size)
#endif

// The reader's end is checked once an MCU, so it may run this far beyond the data.
enum { PADDING = (D_MAX_BLOCKS_IN_MCU + 1) * MAX_BLOCK_BYTES };

typedef struct {
  code_table dc[NUM_HUFF_TBLS];
  ac_table ac[NUM_HUFF_TBLS];
} tables;

// One block of an MCU.
typedef struct {
  const code_table *dc;
  const ac_table *ac;
  int channel;
  inverse_dct transform; // NULL if the channel is not wanted
  jpeg_component_info *component;
  JSAMPROW rows[DCTSIZE]; // in the current row of MCUs
  size_t row_step, column_step;
} slot;

typedef struct {
  j_decompress_ptr jpeg;
  slot slots[D_MAX_BLOCKS_IN_MCU];
  int left, top, right, bottom;      // in MCUs
  const uint8_t *stuffed, *file_end; // the rest of the file
  uint8_t *bits, *bits_end;          // the current restart interval
  int intervals;                     // how many have been loaded
} scan;

int hr_can_scan(j_decompress_ptr jpeg) {
  if (jpeg->data_precision != 8) return 0;
  if (jpeg->progressive_mode || jpeg->arith_code || jpeg->Ss != 0 || jpeg->Se != LAST) return 0;
  if (jpeg->jpeg_color_space != JCS_YCbCr && jpeg->jpeg_color_space != JCS_GRAYSCALE) return 0;
  if (jpeg->comps_in_scan != jpeg->num_components) return 0;
  for (int c = 0; c < jpeg->num_components; c++) {
    const jpeg_component_info *luma = jpeg->comp_info, *component = luma + c;
    if (jpeg->cur_comp_info[c] != component) return 0;
    if (luma->h_samp_factor % component->h_samp_factor || luma->v_samp_factor % component->v_samp_factor) return 0;
  }
  return 1;
}

// Copies the bytes up to the next marker, without the zero that follows each 0xff.
static int load_interval(scan *s) {
  if (s->intervals && *s->stuffed++ != JPEG_RST0 + (s->intervals - 1) % 8) return 0;
  s->intervals++;
  for (s->bits_end = s->bits;; s->stuffed++, s->bits_end++) {
    const uint8_t *mark = memchr(s->stuffed, 0xff, s->file_end - s->stuffed);
    if (!mark || mark + 1 == s->file_end) return 0;
    memcpy(s->bits_end, s->stuffed, mark + 1 - s->stuffed);
    s->bits_end += mark - s->stuffed;
    s->stuffed = mark + 1;
    if (*s->stuffed) return *s->stuffed != 0xff;
  }
}

HR_INLINE int read_mcu(scan *s, bit_reader *in, unsigned *dc, int wanted, int column, JBLOCK *blocks) {
  int count = s->jpeg->blocks_in_MCU;
  for (int b = 0; b < count; b++) {
    slot *slot = &s->slots[b];
    int difference;
    if (read_symbol(in, slot->dc, &difference) < 0) return 0;
    dc[slot->channel] += difference;
    if (wanted && slot->transform) {
      JCOEF *block = blocks[b];
      // In two halves, which compile to vector stores and not to a slow string instruction.
      memset(block, 0, sizeof(JBLOCK) / 2);
      __asm__("" ::: "memory");
      memset(block + DCTSIZE2 / 2, 0, sizeof(JBLOCK) / 2);
      block[0] = (JCOEF)dc[slot->channel];
      if (!read_ac(in, slot->ac, block)) return 0;
    } else if (!read_ac(in, slot->ac, NULL)) {
      return 0;
    }
  }
  if ((in->next - s->bits_end) * 8 > (ptrdiff_t)in->count) return 0;
  for (int b = 0; wanted && b < count; b++) {
    slot *slot = &s->slots[b];
    if (slot->transform) slot->transform(s->jpeg, slot->component, blocks[b], slot->rows, (column - s->left) * slot->column_step);
  }
  return 1;
}

HR_INLINE int read_mcus(scan *s) {
  JBLOCK blocks[D_MAX_BLOCKS_IN_MCU] __attribute__((aligned(64)));
  int across = s->jpeg->MCUs_per_row, first = s->top * across + s->left, end = (s->bottom - 1) * across + s->right;
  int interval = s->jpeg->restart_interval ? (int)s->jpeg->restart_interval : end;
  for (int start = 0; start < end; start += interval) {
    if (!load_interval(s)) return 0;
    if (start + interval <= first) continue;
    bit_reader in = {s->bits, 0, 0};
    refill(&in);
    unsigned dc[3] = {0};
    int row = start / across, column = start % across;
    for (int mcu = start; mcu < start + interval && mcu < end; mcu++) {
      int wanted = row >= s->top && column >= s->left && column < s->right;
      if (!(wanted ? read_mcu(s, &in, dc, 1, column, blocks) : read_mcu(s, &in, dc, 0, column, blocks))) return 0;
      if (++column < across) continue;
      for (int b = 0; row >= s->top && b < s->jpeg->blocks_in_MCU; b++)
        for (int y = 0; y < DCTSIZE; y++) s->slots[b].rows[y] += s->slots[b].row_step;
      row++, column = 0;
    }
  }
  return 1;
}

HR_AVX2 static int read_mcus_avx2(scan *s) { return read_mcus(s); }

static int clamp(int value, int most) { return value < 0 ? 0 : value > most ? most : value; }

// Chooses the MCUs to decode and places their samples. Returns the bytes that they take.
static size_t lay_out(scan *s, hr_request request, int channels, hr_plane *planes) {
  const jpeg_component_info *luma = s->jpeg->comp_info;
  int mcu_width = luma->MCU_width * BLOCK_SIDE(luma), mcu_height = luma->MCU_height * BLOCK_SIDE(luma);
  // One more pixel on each side holds the chroma that upsampling draws on.
  s->left = clamp((request.left - 1) / mcu_width, s->jpeg->MCUs_per_row - 1);
  s->top = clamp((request.top - 1) / mcu_height, s->jpeg->MCU_rows_in_scan - 1);
  s->right = clamp(request.right / mcu_width + 1, s->jpeg->MCUs_per_row);
  s->bottom = clamp(request.bottom / mcu_height + 1, s->jpeg->MCU_rows_in_scan);
  size_t size = 0;
  for (int c = 0; c < channels; c++) {
    const jpeg_component_info *component = luma + c;
    int width = component->MCU_width * BLOCK_SIDE(component), height = component->MCU_height * BLOCK_SIDE(component);
    planes[c] = (hr_plane){
        .offset = size,
        .stride = (s->right - s->left) * width,
        .rows = (s->bottom - s->top) * height,
        .left = s->left * width,
        .top = s->top * height,
        .width = component->downsampled_width,
        .height = component->downsampled_height,
        .sub_x = mcu_width / width,
        .sub_y = mcu_height / height,
    };
    size += (size_t)planes[c].stride * planes[c].rows;
  }
  return size;
}

static void fill_slots(scan *s, tables *tables, uint8_t *samples, int channels, const hr_plane *planes) {
  slot *next = s->slots;
  for (int c = 0; c < s->jpeg->num_components; c++) {
    jpeg_component_info *component = s->jpeg->comp_info + c;
    int dc = component->dc_tbl_no, ac = component->ac_tbl_no;
    hr_prepare_codes(&tables->dc[dc], s->jpeg->dc_huff_tbl_ptrs[dc]);
    hr_prepare_ac(&tables->ac[ac], s->jpeg->ac_huff_tbl_ptrs[ac]);
    for (int b = 0; b < component->MCU_blocks; b++, next++) {
      *next = (slot){.dc = &tables->dc[dc], .ac = &tables->ac[ac], .channel = c, .component = component};
      if (c >= channels) continue;
      size_t side = BLOCK_SIDE(component), stride = planes[c].stride;
      uint8_t *corner = samples + planes[c].offset + (b / component->MCU_width * stride + b % component->MCU_width) * side;
      next->transform = ((dct_module *)s->jpeg->idct)->methods[c];
      next->row_step = component->MCU_height * side * stride;
      next->column_step = component->MCU_width * side;
      for (size_t y = 0; y < DCTSIZE; y++) next->rows[y] = corner + y % side * stride;
    }
  }
}

int hr_scan(j_decompress_ptr jpeg, hr_scratch *scratch, hr_request request, hr_picture *picture) {
  scan s = {.jpeg = jpeg, .stuffed = jpeg->src->next_input_byte};
  s.file_end = s.stuffed + jpeg->src->bytes_in_buffer;
  int channels = request.gray ? 1 : jpeg->num_components;
  picture->space = channels == 1 ? HR_GRAY : HR_YCC;
  if (!scratch->tables.bytes) {
    if (!hr_reserve(&scratch->tables, sizeof(tables))) return 0;
    memset(scratch->tables.bytes, 0, sizeof(tables));
  }
  uint8_t *samples = hr_reserve(&scratch->samples, lay_out(&s, request, channels, picture->planes));
  s.bits = hr_reserve(&scratch->bits, jpeg->src->bytes_in_buffer + PADDING);
  if (!samples || !s.bits) return 0;
  fill_slots(&s, scratch->tables.bytes, samples, channels, picture->planes);
  return hr_has_avx2() ? read_mcus_avx2(&s) : read_mcus(&s);
}
