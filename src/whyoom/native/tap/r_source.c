/* An R script as a row of words, in which a call is found again by its own words.
 *
 * Rscript keeps no line numbers, and to switch them on would change how the job prints a function. */
#include "internal.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

enum { MOST_FILES = 64, MOST_WORDS = 1 << 17, MOST_BYTES = 1 << 20 };

static char files[MOST_FILES][TEXT_MAX], text[MOST_BYTES + 1];
static int file_count, word_count;
static struct word {
    uint64_t hash;
    int file, line;
} words[MOST_WORDS];

/* A string counts only as far as it has no escapes. */
uint64_t r_word(const char *letters, size_t length)
{
    uint64_t hash = 1;
    for (size_t i = 0; i < length && (unsigned char)letters[i] >= ' ' && !strchr("\\\"'", letters[i]); i++)
        hash = mix(hash + (unsigned char)letters[i]);
    return hash;
}

uint64_t r_number(double value)
{
    float rounded = (float)value; /* R's own parser may differ from strtod in the last bit */
    uint32_t bits;
    memcpy(&bits, &rounded, sizeof bits);
    return mix(bits + 2ULL);
}

static bool is_in_a_name(char letter) { return isalnum((unsigned char)letter) || letter == '.' || letter == '_' || letter < 0; }

static bool is_a_constant(const char *name, size_t length)
{
    static const char *const constants[] = {"TRUE", "FALSE", "NULL", "NA"};
    for (size_t i = 0; i < sizeof constants / sizeof *constants; i++)
        if (strlen(constants[i]) == length && !strncmp(constants[i], name, length))
            return true;
    return false;
}

static void add_file(const char *name, size_t length)
{
    char folder[TEXT_MAX] = "";
    if (file_count == MOST_FILES || (name[0] != '/' && !getcwd(folder, sizeof folder)))
        return;
    if (snprintf(files[file_count], TEXT_MAX, "%s%s%.*s", folder, *folder ? "/" : "", (int)length, name) >= TEXT_MAX)
        return;
    for (int known = 0; known < file_count; known++)
        if (!strcmp(files[known], files[file_count]))
            return;
    file_count++;
}

static const char *end_of_string(const char *at)
{
    const char *end = at + 1;
    while (*end && *end != *at)
        end += *end == '\\' && end[1] ? 2 : 1;
    return end;
}

/* Sets `hash` if there is a word at this letter, and returns where the next may begin. */
static const char *read_word(const char *at, uint64_t *hash)
{
    const char *end = at + 1;
    if (*at == '#')
        return at + strcspn(at, "\n");
    if (!strncmp(at, "<-", 2) || !strncmp(at, "->", 2))
        return at + 2;
    if (strchr("\"'`%", *at)) {
        end = end_of_string(at);
        *hash = *at == '%' ? 0 : r_word(at + 1, (size_t)(end - at - 1));
        if (word_count && words[word_count - 1].hash == r_word("source", strlen("source")))
            add_file(at + 1, (size_t)(end - at - 1));
        return *end ? end + 1 : end;
    }
    if (isdigit((unsigned char)at[*at == '.'])) {
        *hash = r_number(strtod(at, (char **)&end));
        return end + (*end == 'L');
    }
    if (is_in_a_name(*at)) {
        while (is_in_a_name(*end))
            end++;
        *hash = is_a_constant(at, (size_t)(end - at)) ? 0 : r_word(at, (size_t)(end - at));
    } else if (strchr(R_SIGNS, *at)) {
        *hash = r_word(at, 1);
    }
    return end;
}

/* To read a pipe would take the script from R. */
static void read_file(int number)
{
    struct stat status;
    if (stat(files[number], &status) || !S_ISREG(status.st_mode) || status.st_size > MOST_BYTES)
        return;
    int file = raw_open(files[number], O_RDONLY), line = 1;
    long size = file < 0 ? 0 : syscall(SYS_pread64, file, text, MOST_BYTES, 0);
    raw_close(file);
    text[size < 0 ? 0 : size] = 0;
    for (const char *at = text; *at && word_count < MOST_WORDS;) {
        uint64_t hash = 0;
        const char *next = read_word(at, &hash);
        if (hash)
            words[word_count++] = (struct word){hash, number, line};
        for (; at < next; at++)
            line += *at == '\n';
    }
}

void r_source_read(const char *script)
{
    add_file(script, strlen(script));
    for (int number = 0; number < file_count; number++) /* each may add those that it sources */
        read_file(number);
}

bool r_source_find(const uint64_t *wanted, int count, struct place *place)
{
    const struct word *found = NULL;
    for (const struct word *word = words; count && word + count <= words + word_count; word++) {
        int same = 0;
        while (same < count && word[same].hash == wanted[same])
            same++;
        if (same < count)
            continue;
        if (found && (found->line != word->line || found->file != word->file))
            return false;
        found = word;
    }
    if (found) {
        snprintf(place->file, TEXT_MAX, "%s", files[found->file]);
        place->line = found->line;
    }
    return found != NULL;
}
