// What a kernel is told of the thread that runs it.
#pragma once

struct Place {
    struct {
        unsigned x;
    } thread, block;
    bool is_first_of_block;
    void (*barrier)(int line);
    unsigned (*shuffle)(unsigned members, unsigned value, unsigned mask);
};
