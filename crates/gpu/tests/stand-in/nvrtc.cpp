// Stands in for NVRTC. Its "cubin" is a shared library from g++, which traps on undefined behaviour.

#include <unistd.h>

#include <cstring>
#include <string>

#include "shared.h"

namespace {

enum { SUCCESS = 0, COMPILATION = 6 };

struct Program {
    std::string source, log, image;
};

std::string take(const std::string& path) {
    std::string contents;
    if (FILE* file = fopen(path.c_str(), "rb")) {
        for (int byte; (byte = getc_unlocked(file)) != EOF;) contents += byte;
        fclose(file);
    }
    unlink(path.c_str());
    return contents;
}

}  // namespace

extern "C" {

const char* nvrtcGetErrorString(int) { return "NVRTC_ERROR_COMPILATION"; }
int nvrtcVersion(int* major, int* minor) { return *major = knob("STAND_IN_NVRTC_MAJOR", 13), *minor = 0, SUCCESS; }
int nvrtcGetNumSupportedArchs(int* count) { return *count = 2, SUCCESS; }
int nvrtcGetSupportedArchs(int* list) { return list[0] = 80, list[1] = 90, SUCCESS; }

int nvrtcCreateProgram(Program** program, const char* source, const char*, int, const char**, const char**) {
    return *program = new Program{source, "", ""}, SUCCESS;
}

int nvrtcDestroyProgram(Program** program) { return delete *program, *program = nullptr, SUCCESS; }

int nvrtcCompileProgram(Program* program, int count, const char** options) {
    log_call(__func__);
    std::string contraction = "fast";
    for (int at = 0; at < count; at++) {
        if (!strcmp(options[at], "--fmad=false")) contraction = "off";
    }
    char folder[] = P_tmpdir "/einloom-nvrtc-XXXXXX";
    require(mkdtemp(folder), "there is a temporary folder");
    const std::string image = folder + std::string("/image"), log = folder + std::string("/log");
    const std::string command = "g++ -std=c++17 -O1 -march=native -ffp-contract=" + contraction +
                                " -fsanitize=undefined -fsanitize-undefined-trap-on-error -fno-exceptions -pipe"
                                " -shared -fPIC -nostdlib -include '" SOURCES "/kernel.h' -x c++ - -lm -lgcc -o " + image +
                                " 2>" + log;
    FILE* compiler = popen(command.c_str(), "we");
    require(compiler, "g++ can be started");
    fprintf(compiler, "%s\nEXPORT(run)\n", program->source.c_str());
    const bool failed = pclose(compiler);
    program->image = take(image);
    program->log = take(log);
    rmdir(folder);
    return failed ? COMPILATION : SUCCESS;
}

int nvrtcGetProgramLogSize(Program* program, size_t* size) { return *size = program->log.size() + 1, SUCCESS; }
int nvrtcGetProgramLog(Program* program, char* log) { return strcpy(log, program->log.c_str()), SUCCESS; }
int nvrtcGetCUBINSize(Program* program, size_t* size) { return *size = program->image.size(), SUCCESS; }
int nvrtcGetCUBIN(Program* program, char* cubin) { return program->image.copy(cubin, std::string::npos), SUCCESS; }
}
