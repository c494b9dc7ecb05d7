/* Gives cJSON a command line: it parses stdin, and prints it in both styles. */
#include <stdio.h>

#include "cJSON.h"

int main(void) {
  static char text[1 << 16];
  fread(text, 1, sizeof text - 1, stdin);
  cJSON *document = cJSON_Parse(text);
  return !document || printf("%s\n%s\n", cJSON_Print(document), cJSON_PrintUnformatted(document)) < 0;
}
