// Compiled kernels by key, behind VCodeStore.
#pragma once

#include <kiln/abi/tactic.h>

#include <map>
#include <mutex>
#include <string>

namespace kiln::core {

class CodeStore final : public VCodeStore {
public:
    /// What is missing here is taken from `spare`, so that this store ends up with just the code in use.
    explicit CodeStore(std::map<std::string, std::string> code = {}, CodeStore* spare = nullptr)
        : mCode(std::move(code)), mSpare(spare) {}

    Span<char> find(char const* key) noexcept override {
        {
            std::scoped_lock const lock(mMutex);
            if (auto const found = mCode.find(key); found != mCode.end()) {
                return found->second;
            }
        }
        Span<char> const spare = mSpare != nullptr ? mSpare->find(key) : Span<char>();
        return spare.empty() ? spare : store(key, spare);
    }

    Span<char> store(char const* key, Span<char> code) noexcept override {
        std::scoped_lock const lock(mMutex);
        return mCode.try_emplace(key, code.begin(), code.end()).first->second;
    }

    std::map<std::string, std::string> const& contents() const { return mCode; }

private:
    std::mutex mMutex;
    std::map<std::string, std::string> mCode;
    CodeStore* mSpare;
};

} // namespace kiln::core
