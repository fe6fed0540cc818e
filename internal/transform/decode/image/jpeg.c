//go:build turbo && cgo

// Drives libjpeg-turbo. Its errors arrive by longjmp, which must not cross Go's frames, so one call does a whole image.
#include <setjmp.h>
#include <stdlib.h>

#include "huffman.h"

#include <jerror.h>

#define TEXT(token) #token
#define TEXT_OF(macro) TEXT(macro)

const char *hr_library_version(void) { return TEXT_OF(LIBJPEG_TURBO_VERSION); }

void *hr_reserve(hr_buffer *buffer, size_t size) {
  if (size > buffer->size) {
    free(buffer->bytes);
#ifndef __SANITIZE_ADDRESS__ // spare room would hide an overrun
    size += size / 4;
#endif
    buffer->bytes = malloc(size);
    buffer->size = buffer->bytes ? size : 0;
  }
  return buffer->bytes;
}

void hr_release(hr_scratch *scratch) {
  free(scratch->samples.bytes);
  free(scratch->bits.bytes);
  free(scratch->tables.bytes);
  free(scratch->rows.bytes);
  *scratch = (hr_scratch){0};
}

typedef struct {
  struct jpeg_error_mgr manager;
  jmp_buf escape;
} failure;

static void fail(j_common_ptr jpeg) { longjmp(((failure *)jpeg->err)->escape, 1); }

// After these warnings libjpeg would invent pixels. The others are about harmless oddities.
static void warn(j_common_ptr jpeg, int level) {
  int code = jpeg->err->msg_code;
  if (level < 0 && (code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_JPEG_EOF || code == JWRN_MUST_RESYNC))
    fail(jpeg);
}

HR_INLINE void split_row(uint8_t *restrict reds, uint8_t *restrict greens, uint8_t *restrict blues,
                         const uint8_t *restrict row, size_t width, int inks) {
  if (!inks) {
    for (size_t x = 0; x < width; x++) reds[x] = row[4 * x], greens[x] = row[4 * x + 1], blues[x] = row[4 * x + 2];
    return;
  }
  // JPEG stores inks inverted, so each is already the light that it leaves.
  for (size_t x = 0; x < width; x++) {
    reds[x] = (row[4 * x] * row[4 * x + 3] + 127) / 255;
    greens[x] = (row[4 * x + 1] * row[4 * x + 3] + 127) / 255;
    blues[x] = (row[4 * x + 2] * row[4 * x + 3] + 127) / 255;
  }
}

// Any JPEG that libjpeg reads, through its own pipeline.
static void read_scanlines(j_decompress_ptr jpeg, hr_scratch *scratch, hr_request request, hr_picture *picture) {
  int inks = jpeg->num_components == 4;
  int gray = jpeg->num_components == 1 || (request.gray && !request.exact && jpeg->jpeg_color_space == JCS_YCbCr);
  if (jpeg->jpeg_color_space == JCS_UNKNOWN) ERREXIT(jpeg, JERR_CONVERSION_NOTIMPL);
  jpeg->out_color_space = inks ? JCS_CMYK : gray ? JCS_GRAYSCALE : JCS_EXT_RGBX;
  jpeg_start_decompress(jpeg);

  // Upsampling takes the edge of a crop for the edge of the image, hence a margin.
  const JDIMENSION margin = 4;
  JDIMENSION left = request.left > (int)margin ? request.left - margin : 0;
  JDIMENSION right = request.right + margin < jpeg->output_width ? request.right + margin : jpeg->output_width;
  JDIMENSION width = right - left;
  jpeg_crop_scanline(jpeg, &left, &width);

  int rows = request.bottom - request.top;
  size_t size = (size_t)width * rows;
  uint8_t *samples = hr_reserve(&scratch->samples, gray ? size : 3 * size);
  JSAMPROW row = hr_reserve(&scratch->rows, 4 * (size_t)width);
  if (!samples || !row) ERREXIT1(jpeg, JERR_OUT_OF_MEMORY, 0);
  picture->space = gray ? HR_GRAY : HR_RGB;
  for (int c = 0; c < 3; c++)
    picture->planes[c] = (hr_plane){c * size, width, rows, left, request.top, left + width, request.bottom, 1, 1};

  if (request.top) jpeg_skip_scanlines(jpeg, request.top);
  for (int y = 0; y < rows; y++, samples += width) {
    if (jpeg_read_scanlines(jpeg, gray ? &samples : &row, 1) != 1) ERREXIT(jpeg, JERR_INPUT_EOF);
    if (!gray) split_row(samples, samples + size, samples + 2 * size, row, width, inks);
  }
}

static void start(j_decompress_ptr jpeg, const uint8_t *file, size_t size, hr_request request) {
  jpeg_mem_src(jpeg, file, size);
  jpeg_read_header(jpeg, TRUE);
  jpeg->scale_num = 1;
  jpeg->scale_denom = request.reduction;
  jpeg_calc_output_dimensions(jpeg);
  // The caller read the size by itself, and checked it against the limit.
  if (jpeg->image_width != request.width || jpeg->image_height != request.height) ERREXIT(jpeg, JERR_SOF_DUPLICATE);
}

static void decode(j_decompress_ptr jpeg, hr_scratch *scratch, const uint8_t *file, size_t size, hr_request request, hr_picture *picture) {
  start(jpeg, file, size, request);
  if (!request.exact && hr_can_scan(jpeg)) {
    jpeg->raw_data_out = TRUE;
    jpeg_start_decompress(jpeg);
    if (hr_scan(jpeg, scratch, request, picture)) return;
    // libjpeg decides whether the file is odd or broken.
    jpeg_abort_decompress(jpeg);
    start(jpeg, file, size, request);
  }
  read_scanlines(jpeg, scratch, request, picture);
}

int hr_decode_jpeg(hr_scratch *scratch, const uint8_t *file, size_t size, hr_request request, hr_picture *picture) {
  _Static_assert(sizeof picture->error >= JMSG_LENGTH_MAX, "libjpeg's messages must fit");
  // A new one for each image: libjpeg would lend one file's tables to the next.
  struct jpeg_decompress_struct jpeg = {0};
  failure failure;
  jpeg.err = jpeg_std_error(&failure.manager);
  failure.manager.error_exit = fail;
  failure.manager.emit_message = warn;
  if (setjmp(failure.escape)) {
    failure.manager.format_message((j_common_ptr)&jpeg, picture->error);
    jpeg_destroy_decompress(&jpeg);
    return 0;
  }
  jpeg_create_decompress(&jpeg);
  decode(&jpeg, scratch, file, size, request, picture);
  jpeg_destroy_decompress(&jpeg);
  return 1;
}
