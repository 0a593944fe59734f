// A target without libFuzzer. It reads the files that it is given, and ends each one's refusal, if any, with a NUL.
#include "tests/fuzz/target.h"
#include "tools/lib/driver/files.h"

#include <iostream>

int main(int count, char** words) {
    for (int index = 1; index < count; ++index) {
        std::cout << kiln::fuzz::refusalOf(kiln::driver::readFile(words[index])) << '\0' << std::flush;
    }
}
