#pragma once

#include "core/run/setting.h"

#include <vector>

namespace stepscope {

/// What a fix can disturb.
enum class Risk { None, Memory, Numerics, DataOrder };

template <>
inline constexpr auto
    enumNames<Risk> = std::to_array<EnumName>({{"none"}, {"memory"}, {"numerics"}, {"data_order"}});

struct Fix {
    std::vector<Change> changes;
    Risk risk = Risk::None;
    std::string advice; ///< What no setting expresses.

    [[nodiscard]] bool changesSetting(SettingKey key) const {
        return std::ranges::count(changes, key, &Change::key) > 0;
    }
    [[nodiscard]] bool changesResults() const { return risk == Risk::Numerics || risk == Risk::DataOrder; }
};

} // namespace stepscope
