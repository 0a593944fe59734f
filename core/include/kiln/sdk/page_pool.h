// Who holds which page of a generator's cache, and which pages hold a prefix that another sequence could share.
#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <vector>

namespace kiln {

class PagePool {
public:
    /// Stands for all the tokens of a sequence up to the end of a page; 0 for none. A number is never used again.
    using Prefix = uint64_t;
    /// The prefix before a page, and the page's own tokens.
    using Contents = std::pair<Prefix, std::vector<int32_t>>;

    explicit PagePool(int32_t count) : mPages(static_cast<size_t>(count)) {
        while (count > 0) {
            mBlank.push_back(--count);
        }
    }

    /// The pages that no sequence holds.
    int64_t available() const { return static_cast<int64_t>(mBlank.size() + mIdle.size()); }

    /// One must be available. A blank one goes first, and then the one that has been idle longest.
    int32_t take() {
        if (mBlank.empty()) {
            forgetOldest();
        }
        int32_t const page = mBlank.back();
        mBlank.pop_back();
        at(page).holders = 1;
        return page;
    }

    /// Holds the page that has these contents; -1 when there is none.
    int32_t share(Contents const& contents) {
        auto const found = mPublished.find(contents);
        if (found == mPublished.end()) {
            return -1;
        }
        if (at(found->second).holders++ == 0) {
            mIdle.erase(at(found->second).placeAmongIdle);
        }
        return found->second;
    }

    /// Offers a held page to others, unless one with these contents is on offer. Gives the prefix that ends with it.
    Prefix publish(int32_t page, Contents const& contents) {
        auto const entry = mPublished.emplace(contents, page);
        if (entry.second) {
            at(page).prefix = ++mLastPrefix;
            at(page).entry = entry.first;
        }
        return prefixOf(entry.first->second);
    }
    Prefix prefixOf(int32_t page) const { return mPages[static_cast<size_t>(page)].prefix; }

    void release(int32_t page) {
        if (--at(page).holders > 0) {
            return;
        }
        if (at(page).prefix == 0) {
            mBlank.push_back(page);
        } else {
            at(page).placeAmongIdle = mIdle.insert(mIdle.end(), page);
        }
    }

    void forgetIdle() {
        while (!mIdle.empty()) {
            forgetOldest();
        }
    }

private:
    struct Page {
        int64_t holders = 0;
        /// 0 unless it is published.
        Prefix prefix = 0;
        std::map<Contents, int32_t>::iterator entry;
        std::list<int32_t>::iterator placeAmongIdle;
    };

    Page& at(int32_t page) { return mPages[static_cast<size_t>(page)]; }

    void forgetOldest() {
        Page& page = at(mIdle.front());
        mPublished.erase(page.entry);
        page.prefix = 0;
        mBlank.push_back(mIdle.front());
        mIdle.pop_front();
    }

    std::vector<Page> mPages;
    std::vector<int32_t> mBlank;
    /// Published, and held by none.
    std::list<int32_t> mIdle;
    std::map<Contents, int32_t> mPublished;
    Prefix mLastPrefix = 0;
};

} // namespace kiln
