// A piece of a text that need not end in a NUL.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

typedef struct {
    const char *begin;
    const char *end;
} gn_span;

static inline size_t gn_span_length(gn_span span) {
    return (size_t)(span.end - span.begin);
}

static inline bool gn_span_is(gn_span span, const char *word) {
    return gn_span_length(span) == strlen(word) && memcmp(span.begin, word, strlen(word)) == 0;
}

// These two do not depend on the locale, as <ctype.h>'s do.
static inline bool gn_is_space(char c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static inline bool gn_is_name_character(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
           c == '$' || (unsigned char)c > 127;
}
