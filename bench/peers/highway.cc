// Block amax, scales and FP8 rounding in Highway: a yardstick for the library's intrinsics.
// Highway includes this file once for each of its targets.
#include "highway.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "peers/highway.cc"
#include <hwy/foreach_target.h>

#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace peer::HWY_NAMESPACE {
#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
using namespace hwy::HWY_NAMESPACE;

constexpr ScalableTag<float> df;
constexpr ScalableTag<int32_t> d32;
constexpr ScalableTag<uint16_t> d16;
constexpr ScalableTag<uint8_t> d8;
using Floats = Vec<decltype(df)>;
using Words = Vec<decltype(d32)>;
using Halves = Vec<decltype(d16)>;
constexpr int kFloats = MaxLanes(df), kHalves = 2 * kFloats, kBytes = 4 * kFloats;

template <int mantissa_bits, int bias, int largest> struct Fp8 {
    static constexpr int kDropped = 23 - mantissa_bits, kLeastNormal = (128 - bias) << 23;
    static constexpr float kLargest = largest;

    // Gives a magnitude's code, in each lane's low byte. Adding a power of two whose last bit weighs
    // one step of the format rounds to that step, and leaves the count of steps in the sum's low
    // bits. Adding the sum, shifted, then brings in the exponent. kRebias, in the power's own low
    // bits, turns that exponent's bias into the format's.
    static HWY_INLINE Words Encode(Floats magnitude) {
        constexpr int kRaise = kDropped << 23,
                      kRebias = -((kLeastNormal + kRaise) >> kDropped) & 255;
        Words exponent = And(BitCast(d32, magnitude), Set(d32, 0x7F800000));
        Words power = Add(Max(exponent, Set(d32, kLeastNormal)), Set(d32, kRaise + kRebias));
        Words sum = BitCast(d32, Add(magnitude, BitCast(df, power)));
        return Add(sum, ShiftRight<kDropped>(sum));
    }
};

// Each input type splits a vector into two of floats in the cheapest order, and undoes that order.
struct Bf16 {
    static HWY_INLINE Floats First(Halves x) { return BitCast(df, ShiftLeft<16>(BitCast(d32, x))); }
    static HWY_INLINE Floats Second(Halves x) {
        return BitCast(df, And(BitCast(d32, x), Set(d32, -65536)));
    }
    static HWY_INLINE Halves Join(Words first, Words second) {
        return OddEven(BitCast(d16, ShiftLeft<16>(second)), BitCast(d16, first));
    }
    static HWY_INLINE Floats FromLowHalves(Words x) { return First(BitCast(d16, x)); }
};

struct F16 {
    static constexpr Half<decltype(d16)> half{};
    static HWY_INLINE Floats Widen(Vec<decltype(half)> x) {
        return PromoteTo(df, BitCast(Rebind<hwy::float16_t, decltype(df)>(), x));
    }
    static HWY_INLINE Floats First(Halves x) { return Widen(LowerHalf(x)); }
    static HWY_INLINE Floats Second(Halves x) { return Widen(UpperHalf(half, x)); }
    static HWY_INLINE Halves Join(Words first, Words second) {
        return ConcatEven(d16, BitCast(d16, second), BitCast(d16, first));
    }
    static HWY_INLINE Floats FromLowHalves(Words x) { return Widen(DemoteTo(half, x)); }
};

HWY_INLINE Halves Magnitudes(Halves x) { return And(x, Set(d16, 0x7FFF)); }

// Reduces `count` vectors together, so that lane i ends with the maximum of vector i.
template <int count> HWY_INLINE Words MaxOfEach(const Halves *vectors) {
    if constexpr (count == 1) {
        return BitCast(d32, *vectors);
    } else {
        Words low = MaxOfEach<count / 2>(vectors), high = MaxOfEach<count / 2>(vectors + count / 2);
        return BitCast(d32, Max(BitCast(d16, ConcatEven(d32, high, low)),
                                BitCast(d16, ConcatOdd(d32, high, low))));
    }
}

// As many blocks, side by side, as a vector has floats.
struct Group {
    const uint16_t *x;
    uint8_t *y;
    int64_t rows, cols, stride, block_cols;
};

template <class From> HWY_INLINE Floats BlockAmax(const Group &group, bool streaming) {
    Halves maxima[kFloats];
    for (Halves &maximum : maxima) maximum = Zero(d16);
    for (int64_t row = 0; row < group.rows; row++) {
        const uint16_t *x = group.x + row * group.stride;
        for (int64_t b = 0, col = 0; col < group.cols; b++, col += group.block_cols) {
            Halves maximum = maxima[b];
            for (int64_t i = 0; i < group.block_cols; i += 32) {
                if (streaming) hwy::Prefetch(x + col + i + (group.rows > 1 ? group.stride : 4096));
                for (int lane = 0; lane < 32; lane += kHalves)
                    maximum = Max(maximum, Magnitudes(LoadU(d16, x + col + i + lane)));
            }
            maxima[b] = maximum;
        }
    }
    Words pairs = MaxOfEach<kFloats>(maxima);
    return From::FromLowHalves(Max(ShiftRight<16>(pairs), And(pairs, Set(d32, 0xFFFF))));
}

// For ordinary scales. The reciprocal is kept as the sum of two floats, which is exact enough to give
// the quotient's code. No quotient exceeds the format's range, so there is no clamp.
struct ByReciprocal {
    Floats high, low;
    template <class From, class To> HWY_INLINE Halves Encode(Halves x) const {
        Floats first = From::First(Magnitudes(x)), second = From::Second(Magnitudes(x));
        Halves codes = From::Join(To::Encode(MulAdd(first, high, Mul(first, low))),
                                  To::Encode(MulAdd(second, high, Mul(second, low))));
        return OrAnd(codes, ShiftRight<8>(x), Set(d16, 0x80));
    }
};

// For scales that are zero, tiny, huge or NaN.
struct ByDivision {
    Floats scale;
    template <class To> HWY_INLINE Words EncodeFloats(Floats x) const {
        Floats quotient = Div(x, scale);
        Words code = To::Encode(Min(Abs(quotient), Set(df, To::kLargest)));
        code = OrAnd(code, ShiftRight<24>(BitCast(d32, quotient)), Set(d32, 0x80));
        return IfThenZeroElse(RebindMask(d32, IsNaN(quotient)), code);
    }
    template <class From, class To> HWY_INLINE Halves Encode(Halves x) const {
        return From::Join(EncodeFloats<To>(From::First(x)), EncodeFloats<To>(From::Second(x)));
    }
};

template <class From, class To, class Method>
HWY_INLINE void EncodeRun(const Method &method, const uint16_t *x, uint8_t *y, int64_t count,
                          bool streaming) {
    for (int64_t i = 0; i < count; i += kBytes) {
        Halves low = method.template Encode<From, To>(LoadU(d16, x + i));
        Halves high = method.template Encode<From, To>(LoadU(d16, x + i + kHalves));
        auto codes = ConcatEven(d8, BitCast(d8, high), BitCast(d8, low));
        if (streaming)
            Stream(codes, d8, y + i);
        else
            Store(codes, d8, y + i);
    }
}

template <class From, class To>
HWY_INLINE void QuantiseGroup(const Group &group, float *scales, bool streaming) {
    HWY_ALIGN float scale_of[kFloats], high_of[kFloats], low_of[kFloats];
    Floats one = Set(df, 1), scale = Div(BlockAmax<From>(group, streaming), Set(df, To::kLargest));
    auto ordinary = And(Gt(scale, Set(df, 0x1p-90f)), Lt(scale, Set(df, 0x1p90f)));
    Floats high = IfThenElseZero(ordinary, Div(one, scale));
    Store(scale, df, scale_of);
    Store(high, df, high_of);
    Store(Mul(NegMulAdd(scale, high, one), high), df, low_of);
    if (group.cols == kFloats * group.block_cols)
        StoreU(scale, df, scales);
    else
        std::copy_n(scale_of, group.cols / group.block_cols, scales);

    for (int64_t row = 0; row < group.rows; row++) {
        const uint16_t *x = group.x + row * group.stride;
        uint8_t *y = group.y + row * group.stride;
        for (int64_t b = 0, col = 0; col < group.cols; b++, col += group.block_cols) {
            if (HWY_LIKELY(high_of[b] > 0))
                EncodeRun<From, To>(ByReciprocal{Set(df, high_of[b]), Set(df, low_of[b])}, x + col,
                                    y + col, group.block_cols, streaming);
            else
                EncodeRun<From, To>(ByDivision{Set(df, scale_of[b])}, x + col, y + col,
                                    group.block_cols, streaming);
        }
    }
}

template <class From, class To>
HWY_INLINE void QuantiseAll(const highway_blocks all, int64_t block_cols, bool streaming) {
    float *scales = all.scales;
    for (int64_t top = 0; top < all.rows; top += all.block_rows) {
        for (int64_t col = 0, cols; col < all.cols; col += cols) {
            // A partial last block makes a group of its own.
            int64_t left = all.cols - col, count = std::min<int64_t>(left / block_cols, kFloats);
            cols = count ? count * block_cols : left;
            Group group = {all.x + top * all.cols + col,
                           all.y + top * all.cols + col,
                           std::min(all.block_rows, all.rows - top),
                           cols,
                           all.cols,
                           block_cols};
            if (count) {
                QuantiseGroup<From, To>(group, scales, streaming);
            } else {
                group.block_cols = left;
                QuantiseGroup<From, To>(group, scales, false);
            }
            scales += count ? count : 1;
        }
    }
    if (streaming) hwy::FlushStream();
}

// The usual block width and the choice of stores become constants.
template <class From, class To> void BlockQuant(const highway_blocks *blocks) {
    if (blocks->block_cols != 128)
        QuantiseAll<From, To>(*blocks, blocks->block_cols, blocks->streaming);
    else if (blocks->streaming)
        QuantiseAll<From, To>(*blocks, 128, true);
    else
        QuantiseAll<From, To>(*blocks, 128, false);
}

highway_block_quant *Find(lq_type from, lq_type to) {
    using E4m3 = Fp8<3, 7, 448>;
    using E5m2 = Fp8<2, 15, 57344>;
    if (from == LQ_BF16 && to == LQ_E4M3) return BlockQuant<Bf16, E4m3>;
    if (from == LQ_BF16 && to == LQ_E5M2) return BlockQuant<Bf16, E5m2>;
    if (from == LQ_F16 && to == LQ_E4M3) return BlockQuant<F16, E4m3>;
    if (from == LQ_F16 && to == LQ_E5M2) return BlockQuant<F16, E5m2>;
    return nullptr;
}
#endif
} // namespace peer::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
highway_block_quant *highway_find_block_quant(lq_isa isa, lq_type from, lq_type to) {
    using namespace peer;
    const struct {
        bool wanted;
        int64_t target;
        highway_block_quant *(*find)(lq_type, lq_type);
    } choices[] = {
        {isa == LQ_ISA_AVX512, HWY_AVX3_DL, HWY_CHOOSE_AVX3_DL(Find)},
        {isa == LQ_ISA_AVX512 || isa == LQ_ISA_AVX512_BASE, HWY_AVX3, HWY_CHOOSE_AVX3(Find)},
        {isa == LQ_ISA_AVX2 || isa == LQ_ISA_AVX2_BASE, HWY_AVX2, HWY_CHOOSE_AVX2(Find)},
        {isa == LQ_ISA_NEON || isa == LQ_ISA_NEON_BASE, HWY_NEON, HWY_CHOOSE_NEON(Find)},
    };
    for (const auto &choice : choices)
        if (choice.wanted && choice.find && hwy::SupportedTargets() & choice.target)
            return choice.find(from, to);
    return nullptr;
}
#endif
