#pragma once

namespace stepscope {

/// The factor for a two-sided 95% interval. The degrees of freedom need not be whole.
inline double studentT975(double freedom) {
    if (freedom < 2) {
        return 12.706;
    }
    // The Cornish-Fisher series about the normal quantile, within 1% of the tables.
    const double inverse = 1 / freedom;
    return 1.95996 + inverse * (2.37227 + inverse * (2.82250 + inverse * (2.55585 + inverse * 1.58953)));
}

} // namespace stepscope
