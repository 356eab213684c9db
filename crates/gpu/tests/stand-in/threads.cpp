// A block's threads are fibres, which take turns from one barrier to the next. A shuffle stops only its own warp.

#include <setjmp.h>
#include <ucontext.h>

#include "shared.h"

namespace {

constexpr size_t STACK_BYTES = 256 << 10;
// In place of a barrier's line.
constexpr int FINISHED = -1, SHUFFLING = -2;
constexpr unsigned WARP = 32;

jmp_buf scheduler, fibres[1024];
unsigned fibre_count;
const std::function<void(const Place*)>* body;
int stopped_at;
Place place;

void stop(int line) {
    stopped_at = line;
    if (!_setjmp(fibres[place.thread.x])) _longjmp(scheduler, 1);
}

unsigned shuffle(unsigned members, unsigned value, unsigned mask) {
    static unsigned offered[1024];
    require(members == ~0u && mask < WARP, "a shuffle is among one whole warp");
    offered[place.thread.x] = value;
    stop(SHUFFLING);
    const unsigned taken = offered[place.thread.x ^ mask];
    stop(SHUFFLING);
    return taken;
}

void serve() {
    while (true) {
        stop(FINISHED);
        (*body)(&place);
    }
}

void add_fibre() {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {malloc(STACK_BYTES), 0, STACK_BYTES};
    makecontext(&context, serve, 0);
    place.thread.x = fibre_count++;
    if (!_setjmp(scheduler)) setcontext(&context);
}

int resume(unsigned thread) {
    place.thread.x = thread;
    if (!_setjmp(scheduler)) _longjmp(fibres[place.thread.x], 1);
    place.is_first_of_block = false;
    return stopped_at;
}

}  // namespace

void run_grid(unsigned blocks, unsigned threads, const std::function<void(const Place*)>& thread) {
    while (fibre_count < threads) add_fibre();
    body = &thread;
    place.barrier = stop;
    place.shuffle = shuffle;
    require(threads % WARP == 0, "warps are whole");
    // Changing the order shows up a missing barrier, whichever thread is the writer.
    static bool is_backwards;
    const bool blocks_backwards = is_backwards;
    for (unsigned block = 0; block < blocks; block++) {
        place.block.x = blocks_backwards ? blocks - 1 - block : block;
        place.is_first_of_block = true;
        is_backwards = !is_backwards;
        auto turn = [&](unsigned turn) { return resume(is_backwards ? threads - 1 - turn : turn); };
        auto warp = [&](unsigned first) {
            int line;
            do {
                line = turn(first);
                for (unsigned each = 1; each < WARP; each++) require(turn(first + each) == line, "a warp stops together");
            } while (line == SHUFFLING);
            return line;
        };
        int line;
        do {
            line = warp(0);
            for (unsigned first = WARP; first < threads; first += WARP) require(warp(first) == line, "all threads reach each barrier");
        } while (line != FINISHED);
    }
}
