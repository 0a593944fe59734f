#include "tests/fuzz/target.h"

#include <xxhash.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

namespace kiln::fuzz {

std::string refusalOf(std::string_view file) try {
    read(file);
    return "";
} catch (Error const& error) {
    std::string const reason = error.what();
    // What the standard library's exceptions say. Not by find(), whose memcmp would teach the words to libFuzzer.
    for (std::string_view const words : {"::_M_", "::at", "max_size()", "std::", "bad optional"}) {
        bool const mayQuoteFile = !std::ranges::search(file, words).empty();
        require(mayQuoteFile || std::ranges::search(reason, words).empty(),
                text("the reason names the cause: ", reason));
    }
    require(!reason.empty(), "a refusal has a reason");
    return reason;
}

void require(bool holds, std::string const& claim) {
    if (!holds) {
        std::fprintf(stderr, "It does not hold that %s\n", claim.c_str());
        std::abort();
    }
}

Host const& host() {
    static Host const kHost({{"backend", "cpu"}, {"threads", "1"}});
    return kHost;
}

std::string resealed(std::string_view file) {
    // As in docs/internals/plan-format.md.
    constexpr size_t kSizeOffset = 8;
    constexpr size_t kChecksumOffset = 24;
    std::string bytes(file);
    if (uint64_t const size = bytes.size(); size >= kChecksumOffset + sizeof(uint64_t)) {
        std::memcpy(&bytes[kSizeOffset], &size, sizeof size);
        bytes.erase(kChecksumOffset, sizeof(uint64_t));
        uint64_t const checksum = XXH3_64bits(bytes.data(), bytes.size());
        bytes.insert(kChecksumOffset, reinterpret_cast<char const*>(&checksum), sizeof checksum);
    }
    return bytes;
}

} // namespace kiln::fuzz
