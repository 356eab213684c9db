// Stands in for libcuda. A stream does nothing until it is waited for, so whatever is dropped too early is missed.

#include <dlfcn.h>
#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "shared.h"

struct Graph {
    std::deque<Work> nodes;
};

struct Stream {
    std::deque<Work> pending;
    // How much work it has run.
    size_t done = 0;
    Graph* capture = nullptr;

    void run_until(size_t count) {
        for (; done < count; done++) {
            pending.front()();
            pending.pop_front();
        }
    }

    void run_all() { run_until(done + pending.size()); }
};

// The work that a stream had been given when this was recorded.
struct Event {
    Stream* stream = nullptr;
    size_t count = 0;
};

namespace {

enum {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NO_DEVICE = 100,
    INVALID_DEVICE = 101,
    INVALID_IMAGE = 200,
    INVALID_CONTEXT = 201,
    ILLEGAL_STATE = 401,
    NOT_FOUND = 500,
    STREAM_CAPTURE_UNSUPPORTED = 900,
};
enum { MULTIPROCESSOR_COUNT = 16, CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76, MEMORY_POOLS_SUPPORTED = 115 };

constexpr size_t ALIGNMENT = 256;
constexpr char GARBAGE = char(0xa5);

struct Module {
    void* library;
    int parameters;
    void (*thread)(void* const*, const Place*);
};

std::recursive_mutex mutex;
std::atomic<bool> is_paused;
std::set<Stream*> streams;
int primary_context;
thread_local void* current_context;
// The size of each allocation, and of all.
std::map<char*, size_t> allocations;
size_t used_bytes;
// The same for the host's pinned memory.
std::map<char*, size_t> pinned;

#define LOCKED std::lock_guard lock(mutex)
#define IN_CONTEXT \
    LOCKED;        \
    if (!has_context()) return INVALID_CONTEXT

size_t total_bytes() { return knob("STAND_IN_MEMORY", 4l << 30); }
size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

// An allocation ends as near as it can to a page that cannot be reached.
int allocate(char** address, size_t bytes) {
    if (!bytes) return INVALID_VALUE;
    if (bytes > total_bytes() - used_bytes) return OUT_OF_MEMORY;
    const size_t page = getpagesize(), mapped = round_up(bytes, page);
    auto start = (char*)mmap(nullptr, mapped + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED || mprotect(start, mapped, PROT_READ | PROT_WRITE)) return OUT_OF_MEMORY;
    memset(start, GARBAGE, mapped);
    *address = start + mapped - round_up(bytes, ALIGNMENT);
    allocations[*address] = bytes;
    used_bytes += bytes;
    return SUCCESS;
}

void release(char* address) {
    require(allocations.count(address), "what is freed was allocated");
    const size_t bytes = allocations[address], page = getpagesize(), mapped = round_up(bytes, page);
    char* end = address + round_up(bytes, ALIGNMENT);
    require(std::all_of(address + bytes, end, [](char byte) { return byte == GARBAGE; }), "stores stay in bounds");
    munmap(end - mapped, mapped + page);
    allocations.erase(address);
    used_bytes -= bytes;
}

bool is_allocated(const char* address, size_t bytes, const std::map<char*, size_t>& among = allocations) {
    auto next = among.upper_bound((char*)address);
    return next != among.begin() && address + bytes <= std::prev(next)->first + std::prev(next)->second;
}

int copy(char* target, const char* source, size_t bytes, Stream* stream) {
    log_call("cuMemcpy");
    return enqueue(stream, [=] { memcpy(target, source, bytes); });
}

// The first three handles stand for default streams, of which there is one here.
Stream* named(Stream* handle) {
    static Stream legacy;
    return size_t(handle) <= 2 ? &legacy : handle;
}

}  // namespace

bool has_context() { return current_context == &primary_context; }

int enqueue(Stream* stream, Work work) {
    IN_CONTEXT;
    stream = named(stream);
    (stream->capture ? stream->capture->nodes : stream->pending).push_back(work);
    return SUCCESS;
}

extern "C" {

int cuGetErrorString(int error, const char** text) {
    return *text = error == NO_DEVICE ? "no CUDA-capable device is detected" : "the stand-in refuses", SUCCESS;
}

int cuInit(unsigned) { return knob("STAND_IN_DEVICES", 1) ? SUCCESS : NO_DEVICE; }
int cuDriverGetVersion(int* version) { return *version = knob("STAND_IN_DRIVER_VERSION", 13000), SUCCESS; }
int cuDeviceGetCount(int* count) { return *count = knob("STAND_IN_DEVICES", 1), SUCCESS; }
int cuDeviceGet(int* device, int at) { return *device = at, at < knob("STAND_IN_DEVICES", 1) ? SUCCESS : INVALID_DEVICE; }
int cuDeviceGetName(char* name, int size, int device) { return snprintf(name, size, "Stand-in %d", device), SUCCESS; }
int cuDeviceTotalMem_v2(size_t* bytes, int) { return *bytes = total_bytes(), SUCCESS; }

int cuDeviceGetAttribute(int* value, int attribute, int) {
    switch (attribute) {
        case MULTIPROCESSOR_COUNT: return *value = knob("STAND_IN_MULTIPROCESSORS", 132), SUCCESS;
        case CAPABILITY_MAJOR: return *value = knob("STAND_IN_ARCHITECTURE", 90) / 10, SUCCESS;
        case CAPABILITY_MINOR: return *value = knob("STAND_IN_ARCHITECTURE", 90) % 10, SUCCESS;
        case MEMORY_POOLS_SUPPORTED: return *value = knob("STAND_IN_POOLS", 1), SUCCESS;
        default: return INVALID_VALUE;
    }
}

int cuDevicePrimaryCtxRetain(void** context, int) { return *context = &primary_context, SUCCESS; }
int cuDevicePrimaryCtxRelease_v2(int) { return SUCCESS; }
int cuCtxGetCurrent(void** context) { return *context = current_context, SUCCESS; }
int cuCtxSetCurrent(void* context) { return current_context = context, SUCCESS; }

int cuStreamCreate(Stream** stream, unsigned) {
    IN_CONTEXT;
    return streams.insert(*stream = new Stream), SUCCESS;
}

// While it is paused, whoever waits for a stream goes on waiting.
int stand_in_pause(size_t pause) { return is_paused = pause, SUCCESS; }

int cuStreamSynchronize(Stream* stream) {
    while (is_paused) usleep(1000);
    IN_CONTEXT;
    if (named(stream)->capture) return STREAM_CAPTURE_UNSUPPORTED;
    log_call(__func__);
    return named(stream)->run_all(), SUCCESS;
}

int cuCtxSynchronize() {
    IN_CONTEXT;
    log_call(__func__);
    for (Stream* stream : streams) stream->run_all();
    return named(nullptr)->run_all(), SUCCESS;
}

int cuStreamWaitEvent(Stream* stream, Event* event, unsigned) {
    LOCKED;
    return event->stream ? enqueue(stream, [now = *event] { now.stream->run_until(now.count); }) : SUCCESS;
}

int cuStreamIsCapturing(Stream* stream, int* status) {
    IN_CONTEXT;
    return *status = named(stream)->capture != nullptr, SUCCESS;
}

int cuStreamDestroy_v2(Stream* stream) {
    LOCKED;
    const int status = cuStreamSynchronize(stream);
    return streams.erase(stream), delete stream, status;
}

int cuEventCreate(Event** event, unsigned) {
    IN_CONTEXT;
    return *event = new Event, SUCCESS;
}

int cuEventRecord(Event* event, Stream* stream) {
    IN_CONTEXT;
    stream = named(stream);
    return *event = {stream, stream->done + stream->pending.size()}, SUCCESS;
}

// It counts as a call only if it has to wait.
int cuEventSynchronize(Event* event) {
    IN_CONTEXT;
    if (!event->stream || event->stream->done >= event->count) return SUCCESS;
    log_call(__func__);
    return event->stream->run_until(event->count), SUCCESS;
}

int cuEventDestroy_v2(Event* event) { return delete event, SUCCESS; }

int cuMemHostAlloc(char** address, size_t bytes, unsigned) {
    IN_CONTEXT;
    return pinned[*address = new char[bytes]] = bytes, SUCCESS;
}

int cuMemFreeHost(char* address) {
    IN_CONTEXT;
    return pinned.erase(address) ? (delete[] address, SUCCESS) : INVALID_VALUE;
}

int cuMemAlloc_v2(char** address, size_t bytes) {
    IN_CONTEXT;
    return allocate(address, bytes);
}

int cuMemFree_v2(char* address) {
    IN_CONTEXT;
    return release(address), SUCCESS;
}

int cuMemAllocAsync(char** address, size_t bytes, Stream* stream) {
    IN_CONTEXT;
    require(!stream->capture, "graphs own no memory");
    return allocate(address, bytes);
}

int cuMemFreeAsync(char* address, Stream* stream) {
    IN_CONTEXT;
    return stream->capture ? INVALID_VALUE : enqueue(stream, [=] { release(address); });
}

int cuMemcpyHtoDAsync_v2(char* target, const char* source, size_t bytes, Stream* stream) {
    LOCKED;
    // A copy from memory that is not pinned may wait for the stream.
    if (!is_allocated(source, bytes, pinned)) cuStreamSynchronize(stream);
    return is_allocated(target, bytes) ? copy(target, source, bytes, stream) : INVALID_VALUE;
}

int cuMemcpyDtoHAsync_v2(char* target, const char* source, size_t bytes, Stream* stream) {
    LOCKED;
    return is_allocated(source, bytes) ? copy(target, source, bytes, stream) : INVALID_VALUE;
}

int cuMemcpyDtoDAsync_v2(char* target, const char* source, size_t bytes, Stream* stream) {
    LOCKED;
    const bool is_valid = is_allocated(source, bytes) && is_allocated(target, bytes);
    return is_valid ? copy(target, source, bytes, stream) : INVALID_VALUE;
}

int cuModuleLoadData(Module** module, const Elf64_Ehdr* image) {
    IN_CONTEXT;
    if (memcmp(image->e_ident, ELFMAG, SELFMAG)) return INVALID_IMAGE;
    char path[] = P_tmpdir "/einloom-module-XXXXXX";
    const int file = mkstemp(path);
    // The table of sections comes last.
    const ssize_t size = image->e_shoff + image->e_shnum * image->e_shentsize;
    require(write(file, image, size) == size && !close(file), "there is a temporary folder");
    void* library = dlopen(path, RTLD_NOW);
    unlink(path);
    return library ? (*module = new Module{library, 0, nullptr}, SUCCESS) : INVALID_IMAGE;
}

// A module has one function, and so stands for it.
int cuModuleGetFunction(Module** function, Module* module, const char* name) {
    IN_CONTEXT;
    auto symbol = [&](const char* suffix) { return dlsym(module->library, (std::string(name) + suffix).c_str()); };
    if (!symbol("")) return NOT_FOUND;
    module->parameters = *(int*)symbol("_parameters");
    module->thread = (decltype(module->thread))symbol("_thread");
    return *function = module, SUCCESS;
}

int cuModuleUnload(Module* module) {
    IN_CONTEXT;
    return dlclose(module->library), delete module, SUCCESS;
}

int cuLaunchKernel(Module* function, unsigned blocks, unsigned blocks_y, unsigned blocks_z, unsigned threads,
                   unsigned threads_y, unsigned threads_z, unsigned, Stream* stream, void*** parameters, void** extra) {
    log_call(__func__);
    const bool is_flat = blocks_y * blocks_z * threads_y * threads_z == 1;
    if (!is_flat || !blocks || blocks >> 31 || !threads || threads > 1024 || extra) return INVALID_VALUE;
    std::vector<void*> addresses;
    for (int at = 0; at < function->parameters; at++) addresses.push_back(*parameters[at]);
    return enqueue(stream, [=, thread = function->thread] {
        run_grid(blocks, threads, [&](const Place* place) { thread(addresses.data(), place); });
    });
}

int cuStreamBeginCapture_v2(Stream* stream, int) {
    IN_CONTEXT;
    return stream->capture ? ILLEGAL_STATE : (stream->capture = new Graph, SUCCESS);
}

int cuStreamEndCapture(Stream* stream, Graph** graph) {
    IN_CONTEXT;
    *graph = stream->capture;
    stream->capture = nullptr;
    return *graph ? SUCCESS : ILLEGAL_STATE;
}

int cuGraphInstantiateWithFlags(Graph** executable, Graph* graph, unsigned long long) {
    log_call(__func__);
    return knob("STAND_IN_GRAPHS", 1) ? (*executable = new Graph(*graph), SUCCESS) : OUT_OF_MEMORY;
}

int cuGraphLaunch(Graph* executable, Stream* stream) {
    log_call(__func__);
    return enqueue(stream, [nodes = executable->nodes] {
        for (const Work& node : nodes) node();
    });
}

int cuGraphDestroy(Graph* graph) { return delete graph, SUCCESS; }
int cuGraphExecDestroy(Graph* executable) { return delete executable, SUCCESS; }
}
