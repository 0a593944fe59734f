// A file's contents, safe from whoever writes to it. Even a private mapping would show a later write, and end the
// process once the file is cut. A large copy lies in temporary files without names, so that it need not take memory.
#include "core/graph/parallel.h"
#include "core/plan/envelope.h"

#include <algorithm>
#include <system_error>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

namespace kiln::core {
namespace {

constexpr size_t kLeastBytesOnDisk = size_t{32} << 20;
/// Only one thread at a time can write to a file, so each of these has its own.
constexpr size_t kPieceBytes = size_t{512} << 20;
constexpr size_t kBlockBytes = size_t{1} << 20;

class File {
public:
    explicit File(int opened) : descriptor(opened) {}
    File(File const&) = delete;
    File& operator=(File const&) = delete;
    ~File() {
        if (descriptor >= 0) {
            close(descriptor);
        }
    }

    /// Fewer than `count` only at the file's end.
    size_t read(char* to, size_t offset, size_t count) const {
        for (size_t done = 0; done < count;) {
            ssize_t const got = pread(descriptor, to + done, count - done, static_cast<off_t>(offset + done));
            if (got == 0) {
                return done;
            }
            if (got < 0 && errno != EINTR) {
                throw std::system_error(errno, std::generic_category());
            }
            done += static_cast<size_t>(std::max<ssize_t>(got, 0));
        }
        return count;
    }

    int const descriptor;
};

Bytes copyToMemory(File const& file, size_t size) {
    std::shared_ptr<char> const blob = allocateBlob(size);
    return {blob, file.read(blob.get(), 0, size)};
}

/// -1 unless the folder has room to spare. /tmp is often memory itself.
int openTemporaryFile(size_t size) {
    char const* const chosen = std::getenv("TMPDIR");
    std::string path = chosen != nullptr && *chosen != 0 ? chosen : "/var/tmp";
    struct statvfs disk{};
    rlimit largest{};
    if (statvfs(path.c_str(), &disk) != 0 || disk.f_bavail * disk.f_frsize < 2 * size ||
        getrlimit(RLIMIT_FSIZE, &largest) != 0 || largest.rlim_cur < size) {
        return -1;
    }
    path += "/kiln-XXXXXX";
    int const descriptor = mkostemp(path.data(), O_CLOEXEC);
    if (descriptor >= 0) {
        unlink(path.c_str());
    }
    return descriptor;
}

/// Maps a copy of the piece that starts at `first` in place of what `whole` has there. False where that cannot be done.
bool copyPiece(File const& file, size_t first, char* whole, size_t size) {
    size_t const end = std::min(first + kPieceBytes, size);
    File const copy(openTemporaryFile(size - first));
    std::vector<char> block(kBlockBytes);
    for (size_t done = first; done < end;) {
        // Within one file system the kernel copies, or shares the blocks until either file is written to.
        auto offset = static_cast<off_t>(done);
        ssize_t count = copy_file_range(file.descriptor, &offset, copy.descriptor, nullptr, end - done, 0);
        if (count <= 0) {
            size_t const got = file.read(block.data(), done, std::min(kBlockBytes, end - done));
            count = write(copy.descriptor, block.data(), got);
        }
        if (count <= 0) {
            return false;
        }
        done += static_cast<size_t>(count);
    }
    return mmap(whole + first, end - first, PROT_READ, MAP_SHARED | MAP_FIXED, copy.descriptor, 0) != MAP_FAILED;
}

/// Empty where that cannot be done.
Bytes copyToDisk(File const& file, size_t size) {
    void* const start = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) {
        return {};
    }
    auto const unmap = [size](char const* mapped) { munmap(const_cast<char*>(mapped), size); };
    Bytes const whole{Blob(static_cast<char const*>(start), unmap), size, true};
    std::atomic<bool> isCopied = true;
    parallelFor((size + kPieceBytes - 1) / kPieceBytes, [&](size_t piece) {
        if (isCopied && !copyPiece(file, piece * kPieceBytes, static_cast<char*>(start), size)) {
            isCopied = false;
        }
    });
    return isCopied ? whole : Bytes();
}

} // namespace

Bytes copyFile(std::string const& path, FileKind kind) try {
    File const file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    struct stat status{};
    if (file.descriptor < 0 || fstat(file.descriptor, &status) != 0) {
        throw std::system_error(errno, std::generic_category());
    }
    Bytes start = copyToMemory(file, kBlockAlignment);
    if (!std::string_view(start.data.get(), start.size).starts_with(kind.magic)) {
        return start;
    }
    auto const size = static_cast<size_t>(status.st_size);
    Bytes const onDisk = size >= kLeastBytesOnDisk ? copyToDisk(file, size) : Bytes();
    return onDisk.isMapped ? onDisk : copyToMemory(file, size);
} catch (std::system_error const& error) {
    fail("cannot read '", path, "': ", error.code().message());
}

void releasePages(Bytes const& file) {
    if (file.isMapped) {
        madvise(const_cast<char*>(file.data.get()), file.size, MADV_DONTNEED);
    }
}

} // namespace kiln::core
