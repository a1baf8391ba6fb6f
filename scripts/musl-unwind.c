/* Debian's libgcc finds unwinding tables with a function that only glibc has. This is that function for musl. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <link.h>
#include <stddef.h>
#include <stdint.h>

/* The start of glibc's struct dl_find_object. */
struct found {
    unsigned long long flags;
    void *map_start, *map_end, *link_map, *eh_frame;
};

struct search {
    uintptr_t address;
    void *eh_frame;
};

static int look_in(struct dl_phdr_info *object, size_t size, void *data) {
    struct search *search = data;
    int holds = 0;
    search->eh_frame = NULL;
    for (const ElfW(Phdr) *header = object->dlpi_phdr; header < object->dlpi_phdr + object->dlpi_phnum; header++) {
        uintptr_t start = object->dlpi_addr + header->p_vaddr;
        holds |= header->p_type == PT_LOAD && search->address - start < header->p_memsz;
        if (header->p_type == PT_GNU_EH_FRAME) {
            search->eh_frame = (void *)start;
        }
    }
    return holds;
}

__attribute__((visibility("hidden"))) int find_object(void *address, struct found *found) __asm__("_dl_find_object");

int find_object(void *address, struct found *found) {
    struct search search = {.address = (uintptr_t)address};
    if (!dl_iterate_phdr(look_in, &search)) {
        return -1;
    }
    *found = (struct found){.eh_frame = search.eh_frame};
    return 0;
}
