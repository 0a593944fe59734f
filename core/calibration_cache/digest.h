// Tells contents apart. Caches hold these numbers, so the function never changes.
#pragma once

#include <kiln/sdk/error.h>

#include <xxhash.h>

#include <charconv>
#include <string_view>

namespace kiln::core {

class Digest final : public VByteSink {
public:
    Digest() { XXH3_64bits_reset(mState.get()); }

    void write(void const* bytes, size_t count) noexcept override { XXH3_64bits_update(mState.get(), bytes, count); }
    Digest& add(uint64_t number) { return write(&number, sizeof number), *this; }
    Digest& add(std::string_view bytes) { return add(bytes.size()).write(bytes.data(), bytes.size()), *this; }

    uint64_t number() const { return XXH3_64bits_digest(mState.get()); }
    std::string hex() const {
        char digits[16];
        return {digits, std::to_chars(digits, std::end(digits), number(), 16).ptr};
    }

private:
    std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> mState{XXH3_createState(), XXH3_freeState};
};

} // namespace kiln::core
