#include <stb_image.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  int width, height, channels;
  if (!stbi_info_from_memory(data, size, &width, &height, &channels)) return 0;
  if (width < 0 || height < 0 || (uint64_t)width * height > 1 << 16) return 0;
  stbi_image_free(stbi_load_from_memory(data, size, &width, &height, &channels, 4));
  return 0;
}
