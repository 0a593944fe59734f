// A thread pools one bin of one channel. Bound by its samples' scattered reads.
#pragma once

/// A box that needs more in each bin is nonsense, and would hold up the GPU for minutes. It fails the run.
constexpr int kMostSamples = 1 << 14;

/// A sample between two neighbours. Both weights are 0 when it is more than one element outside.
struct Sample {
    Index indices[2];
    Accumulator weights[2];
};

/// One axis of a bin.
struct Bin {
    double start;
    double size;
    Index number;
    Index length;
    int samples;

    __device__ Bin(double low, double high, Index bin, Index bins, Index elements) : number(bin), length(elements) {
        double const extent = (high - low) * kScale;
        start = low * kScale - (kHalfPixel ? 0.5 : 0);
        size = (kHalfPixel ? extent : fmax(extent, 1.0)) / bins;
        samples = kSamples > 0 ? kSamples : max(convert<int>(ceil(size)), 0);
    }

    __device__ Sample operator[](int sample) const {
        double const coordinate = start + (number + (sample + 0.5) / samples) * size;
        if (!(coordinate >= -1 && coordinate <= length)) {
            return {};
        }
        double const inside = fmin(fmax(coordinate, 0.0), length - 1.0);
        Index const low = Index(inside);
        return {{low, min(low + 1, length - 1)}, {Accumulator(1 - (inside - low)), Accumulator(inside - low)}};
    }
};

__device__ inline Accumulator pool(Arguments const& a, Index image, Index channel, Bin const& rows,
                                   Bin const& columns) {
    Accumulator result = kTakesMax ? -infinity() : 0;
    for (int row = 0; row < rows.samples; ++row) {
        Sample const y = rows[row];
        for (int column = 0; column < columns.samples; ++column) {
            Sample const x = columns[column];
#pragma unroll
            for (int corner = 0; corner < 4; ++corner) {
                Accumulator const term = y.weights[corner / 2] * x.weights[corner % 2] *
                                         a.x().get({{image, channel, y.indices[corner / 2], x.indices[corner % 2]}});
                result = kTakesMax ? opMax(result, term) : result + term;
            }
        }
    }
    return kTakesMax ? result : result / (rows.samples * columns.samples);
}

KILN_KERNEL(roi_align) {
    beginKernel();
    auto const x = a.x();
    auto const y = a.y();
    if (globalThread() >= y.count()) {
        return;
    }
    auto const output = unflatten(globalThread(), y.dims);
    auto const corner = [&](Index number) { return double(a.boxes().get({{output[0], number}})); };
    Int64 const image = a.images().get({{output[0]}});
    Bin const rows(corner(1), corner(3), output[2], y.dims[2], x.dims[2]);
    Bin const columns(corner(0), corner(2), output[3], y.dims[3], x.dims[3]);
    Accumulator result = 0;
    bool const hasImage = image >= 0 && image < x.dims[0];
    if (kChecked && !hasImage) {
        raiseFault(a.strayImage(), image, x.dims[0]);
    }
    if (hasImage && x.count() > 0 && rows.samples > 0 && columns.samples > 0) {
        if (rows.samples <= kMostSamples && columns.samples <= kMostSamples) {
            result = pool(a, Index(image), output[1], rows, columns);
        } else {
            raiseFault(a.hugeBox());
        }
    }
    y.set(result, output);
}
