// What the stand-ins share.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <functional>

#include "place.h"

using Work = std::function<void()>;
struct Stream;

// Puts work on a stream, or in the graph that it is capturing. Gives a CUresult.
int enqueue(Stream* stream, Work work);

// Whether this thread has a context.
bool has_context();

// Runs `thread` once for each thread of each block.
void run_grid(unsigned blocks, unsigned threads, const std::function<void(const Place*)>& thread);

// The number in an environment variable, by which tests choose what kind of machine this is.
inline long knob(const char* name, long otherwise) {
    const char* text = getenv(name);
    return text ? atol(text) : otherwise;
}

// Adds a line to the file that STAND_IN_LOG names, where tests count calls.
inline void log_call(const char* function) {
    const char* path = getenv("STAND_IN_LOG");
    if (FILE* file = path ? fopen(path, "a") : nullptr) {
        fprintf(file, "%s\n", function);
        fclose(file);
    }
}

// Ends the process where a GPU's behaviour would be undefined.
inline void require(bool holds, const char* rule) {
    if (!holds) {
        fprintf(stderr, "the CUDA stand-in requires that %s\n", rule);
        abort();
    }
}
