#include "tools/conformance/guarded_memory.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace kiln::test {
namespace {

/// Margins would hide stray reads from a sanitizer.
size_t const kMargin = std::getenv("KILN_NO_MARGINS") == nullptr ? 4096 : 0;
constexpr size_t kChunk = size_t{1} << 20U;

char const* poisonBytes() {
    static std::vector<uint16_t> const kPoison(kChunk / 2 + 1, 0x7ffb);
    return reinterpret_cast<char const*>(kPoison.data());
}

} // namespace

GuardedMemory::GuardedMemory(VDevice& device) : mDevice(device) {
    Checked checked;
    mQueue.reset(checked(device.createQueue(checked)));
}

void* GuardedMemory::allocate(size_t bytes, VErrorSink& error) noexcept {
    return guard(error, [&]() -> void* {
        std::scoped_lock const lock(mMutex);
        Checked checked;
        auto* const whole = static_cast<char*>(checked(mDevice.allocate(bytes + 2 * kMargin, checked)));
        fill(whole, bytes + 2 * kMargin);
        mSizes[whole + kMargin] = bytes;
        return whole + kMargin;
    });
}

void GuardedMemory::free(void* block) noexcept {
    std::scoped_lock const lock(mMutex);
    auto const entry = mSizes.extract(block);
    if (entry.empty()) {
        mDamage = block == nullptr ? mDamage : "a block was freed that is not allocated";
        return;
    }
    // A device that has failed says so at its next use.
    Checked ignored;
    guard(ignored, [&] { return inspect(static_cast<char*>(block), entry.mapped()), true; });
    mDevice.free(static_cast<char*>(block) - kMargin);
}

void GuardedMemory::poison(void* block) {
    std::scoped_lock const lock(mMutex);
    fill(static_cast<char*>(block), mSizes.at(block));
}

void GuardedMemory::check() {
    std::scoped_lock const lock(mMutex);
    for (auto const& [block, bytes] : mSizes) {
        inspect(static_cast<char*>(block), bytes);
    }
    if (!mDamage.empty()) {
        fail(mDamage);
    }
}

bool GuardedMemory::holdsPoison(Span<char> bytes, size_t width) {
    bool isFound = false;
    for (size_t start = 0; width > 1 && start < bytes.size(); start += width) {
        isFound = isFound || std::memcmp(bytes.data() + start, poisonBytes(), width) == 0;
    }
    return isFound;
}

void GuardedMemory::fill(char* first, size_t bytes) {
    Checked checked;
    for (size_t done = 0; done < bytes; done += kChunk) {
        checked(
            mQueue->copy(first + done, poisonBytes(), std::min(kChunk, bytes - done), Direction::kToDevice, checked));
    }
    checked(mQueue->synchronize(checked));
}

void GuardedMemory::inspect(char const* block, size_t bytes) {
    auto const isIntact = [&](char const* margin, size_t phase) {
        std::string seen(kMargin, 0);
        Checked checked;
        checked(seen.empty() || mQueue->copy(seen.data(), margin, kMargin, Direction::kToHost, checked));
        return seen == std::string_view(poisonBytes() + phase, kMargin);
    };
    if (!isIntact(block - kMargin, 0)) {
        mDamage = text("memory before a block of ", bytes, " bytes was written");
    } else if (!isIntact(block + bytes, bytes % 2)) {
        mDamage = text("memory after a block of ", bytes, " bytes was written");
    }
}

} // namespace kiln::test
