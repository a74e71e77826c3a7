#include "core/report/palette.h"

namespace stepscope {
namespace {

enum Hue : Rgb {
    Rose = 0xcc6677,
    Sand = 0xddcc77,
    Cyan = 0x88ccee,
    Indigo = 0x5a50a8,
    Teal = 0x44aa99,
    Olive = 0x999933,
    Wine = 0x882255,
    Purple = 0xaa4499,
    Green = 0x117733,
    Brown = 0x8c6d46,
    Navy = 0x33649f,
    Amber = 0xe8964a,
    Leaf = 0xa3cc8c,
    Lilac = 0xd4b0dc,
    Slate = 0x6b8a94,
    Grey = 0xaab0b8
};

Rgb colourFor(int run) {
    static constexpr std::array<Rgb, 8> colours{0x0072b2, 0xe69f00, 0x009e73, 0xcc79a7,
                                                0x56b4e9, 0xd55e00, 0xb8ad1a, 0x3a3f47};
    return colours[static_cast<std::size_t>(run) % colours.size()];
}

Rgb colourFor(Phase phase) {
    static constexpr EnumArray<Phase, Hue> hues{
        {Rose, Sand, Cyan, Indigo, Teal, Olive, Wine, Purple, Green, Brown, Grey}};
    return hues[phase];
}

Rgb colourFor(IdleCause cause) {
    static constexpr EnumArray<IdleCause, Hue> hues{
        {Rose, Sand, Teal, Green, Indigo, Olive, Wine, Purple, Grey}};
    return hues[cause];
}

Rgb colourFor(KernelCategory category) {
    // Apart from the hues of Data, Forward and Backward, which stand beside these.
    static constexpr EnumArray<KernelCategory, Hue> hues{
        {Navy, Amber, Lilac, Olive, Green, Leaf, Teal, Brown, Purple, Wine, Sand, Slate, Grey}};
    return hues[category];
}

Rgb colourFor(Tone tone) {
    static constexpr std::array<Rgb, 4> colours{0x0b6bb3, 0x5c6673, 0x00705a, 0xb8400b};
    return colours[static_cast<std::size_t>(tone)];
}

} // namespace

Rgb colourOf(const decltype(Ink::hue)& hue) {
    return std::visit([](auto meaning) { return colourFor(meaning); }, hue);
}

} // namespace stepscope
