#include "tests/fuzz/target.h"
#include "tools/lib/driver/tensor_files/numpy.h"

void kiln::fuzz::read(std::string_view file) {
    using namespace driver;
    std::string_view rest = file;
    NpyStream stream([&](char* bytes, size_t count) {
        size_t const copied = rest.copy(bytes, count);
        rest.remove_prefix(copied);
        return copied;
    });
    Array const streamed = stream.take(stream.shape());
    for (Array const& array : {decodeNpy(file), decodeNpy(encodeNpy(streamed))}) {
        require(array.type == streamed.type && array.shape == streamed.shape && array.bytes == streamed.bytes,
                "an array is the same when it is streamed, read whole and written again");
    }
}
