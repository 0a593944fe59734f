// Plans through a program's streams.
#pragma once

#include "core/api/common/convert.h"

#include <cstring>

namespace kiln::api {

inline void writePlan(std::string_view plan, IStreamWriter& writer) {
    while (!plan.empty()) {
        int64_t const taken = writer.write(plan.data(), std::ssize(plan));
        if (taken <= 0 || taken > std::ssize(plan)) {
            fail("the stream did not take the plan's last ", plan.size(), " bytes");
        }
        plan.remove_prefix(static_cast<size_t>(taken));
    }
}

/// `read` takes a place and a count. It is asked for nothing past the plan's end, as more may follow in the stream.
template <typename Read>
std::string readPlan(Read const& read) {
    std::string plan;
    auto const readUpTo = [&](uint64_t size) {
        // The size may be damaged, so memory is taken as the bytes come.
        constexpr uint64_t kPiece = 16 << 20;
        for (int64_t got = 1; got > 0 && plan.size() < size;) {
            size_t const start = plan.size();
            auto const wanted = static_cast<int64_t>(std::min(size - start, kPiece));
            plan.resize(start + static_cast<size_t>(wanted));
            got = std::clamp<int64_t>(read(plan.data() + start, wanted), 0, wanted);
            plan.resize(start + static_cast<size_t>(got));
        }
    };
    // See docs/internals/plan-format.md.
    constexpr size_t kSizeOffset = 8;
    uint64_t size = 0;
    readUpTo(kSizeOffset + sizeof size);
    if (plan.starts_with("KILN") && plan.size() == kSizeOffset + sizeof size) {
        std::memcpy(&size, plan.data() + kSizeOffset, sizeof size);
        readUpTo(size);
    }
    return plan;
}

} // namespace kiln::api
