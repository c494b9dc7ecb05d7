#include <stddef.h>
#include <stdint.h>

struct tag *tags_parse(const char *text, size_t size);
void tags_free(struct tag *tags);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    tags_free(tags_parse((const char *)data, size));
    return 0;
}
