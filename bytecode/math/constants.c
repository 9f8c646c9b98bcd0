/* Written by tools/derive_math_constants.py: change that, not this. */
#include "bytecode/math/constants.h"

const bc_math_constants bc_math_f32 = {
    .ln2 = {0x1.62e4p-1, 0x1.7f7d1cp-20},
    .log2e = {0x1.715476p+0, 0x1.4ae0cp-26},
    .third = {0x1.555556p-2, -0x1.555556p-27},
    .half_pi = {0x1.921fb6p+0, -0x1.777a5cp-25, -0x1.ee59dap-50},
    .trig_limit = 0x1p+16,
    .tanh_split = 0.6875,
    .erf_split = 1.0,
    .erf_limit = 4.0,
    .two_over_pi_count = 8,
    .two_over_pi = {0x00000000, 0xa2f9836e, 0x4e441529, 0xfc2757d1, 0xf534ddc0, 0xdb629599, 0x3c439041,
                    0xfe5163ab},
    /* relative error 0.053 * 2^-24 */
    .exp = {5, {0x1.fffffcp-2, 0x1.55549p-3, 0x1.5558a2p-5, 0x1.123ac8p-7, 0x1.6a5e04p-10}},
    /* relative error 0.067 * 2^-24 */
    .exp2 = {6, {0x1.62e43p-1, 0x1.ebfbd6p-3, 0x1.c6af74p-5, 0x1.3b31fcp-7, 0x1.5f0ca2p-10, 0x1.3ec208p-13}},
    /* relative error 0.070 * 2^-24 */
    .log = {9,
            {-0x1.fffff8p-2, 0x1.55555p-2, -0x1.000432p-2, 0x1.99a414p-3, -0x1.5425bep-3, 0x1.226ea8p-3,
             -0x1.0f40a8p-3, 0x1.085c1ep-3, -0x1.38356ap-4}},
    /* relative error 0.013 * 2^-24 */
    .atanh = {3, {0x1.999ap-3, 0x1.24527ap-3, 0x1.dfa302p-4}},
    /* relative error 0.070 * 2^-24 */
    .sin = {3, {-0x1.555544p-3, 0x1.1106d8p-7, -0x1.99257ep-13}},
    /* relative error 0.002 * 2^-24 */
    .cos = {4, {-0x1p-1, 0x1.55554ap-5, -0x1.6c0c2p-10, 0x1.99e42cp-16}},
    /* relative error 0.025 * 2^-24 */
    .tan = {7,
            {0x1.555562p-2, 0x1.110d28p-3, 0x1.baecf2p-5, 0x1.5c046ap-6, 0x1.667e54p-7, -0x1.621cb6p-15,
             0x1.230f26p-8}},
    /* relative error 0.082 * 2^-24 */
    .asin = {5, {0x1.5555c8p-3, 0x1.330206p-4, 0x1.747b72p-5, 0x1.8c415ap-6, 0x1.5959aap-5}},
    /* relative error 0.139 * 2^-24 */
    .atan = {9,
             {-0x1.55553ep-2, 0x1.9991eap-3, -0x1.2420f8p-3, 0x1.c092b2p-4, -0x1.58203ap-4, 0x1.da86f2p-5,
              -0x1.fe506p-6, 0x1.651fcep-7, -0x1.d544eap-10}},
    /* relative error 0.212 * 2^-24 */
    .tanh = {5, {-0x1.555504p-2, 0x1.10fdap-3, -0x1.b70d96p-5, 0x1.4ad65ep-6, -0x1.56fca4p-8}},
    /* relative error 0.025 * 2^-24 */
    .erf = {7,
            {0x1.06eba8p-3, -0x1.81273ep-2, 0x1.ce2cf2p-4, -0x1.b7f88cp-6, 0x1.54017p-8, -0x1.a3d7ecp-11,
             0x1.4916f2p-14}},
    /* relative error 0.132 * 2^-24 */
    .log_erfc = {7,
                 {-0x1.d97fcp+0, -0x1.51c99cp+1, -0x1.afaf62p-1, -0x1.53747ap-5, 0x1.40957ep-7,
                  -0x1.c97ac4p-10, 0x1.572adep-13}},
};

const bc_math_constants bc_math_f64 = {
    .ln2 = {0x1.62e42fefa38p-1, 0x1.ef35793c7673p-45},
    .log2e = {0x1.71547652b82fep+0, 0x1.777d0ffda0d24p-56},
    .third = {0x1.5555555555555p-2, 0x1.5555555555555p-56},
    .half_pi = {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110},
    .trig_limit = 0x1p+40,
    .tanh_split = 0.6875,
    .erf_split = 1.0,
    .erf_limit = 6.0,
    .two_over_pi_count = 20,
    .two_over_pi = {0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041,
                    0xfe5163abdebbc561, 0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e,
                    0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b,
                    0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,
                    0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab},
    /* relative error 0.034 * 2^-53 */
    .exp = {10,
            {0x1.000000000000ap-1, 0x1.55555555554ffp-3, 0x1.5555555550683p-5, 0x1.1111111126721p-7,
             0x1.6c16c1848a63bp-10, 0x1.a01a0131683d4p-13, 0x1.a019991df8c83p-16, 0x1.71df1556155bfp-19,
             0x1.28ae417e38c2cp-22, 0x1.ad99301912f33p-26}},
    /* relative error 0.048 * 2^-53 */
    .exp2 = {11,
             {0x1.62e42fefa39efp-1, 0x1.ebfbdff82c5a4p-3, 0x1.c6b08d704a127p-5, 0x1.3b2ab6fba01b2p-7,
              0x1.5d87fe78a0015p-10, 0x1.4309130ebe97ep-13, 0x1.ffcbfc5e67a09p-17, 0x1.62bfc7d7dfd1bp-20,
              0x1.b5253550caadep-24, 0x1.e61af3c084445p-28, 0x1.e95584dbb2181p-32}},
    /* relative error 0.075 * 2^-53 */
    .log = {20, {-0x1.0000000000003p-1, 0x1.5555555555519p-2, -0x1.fffffffffdeep-3,  0x1.99999999a1dbfp-3,
                 -0x1.55555556e29bcp-3, 0x1.249249222469p-3,  -0x1.fffffef66d1cfp-4, 0x1.c71c71e4cf037p-4,
                 -0x1.9999c919d7f84p-4, 0x1.745d43c872e3ap-4, -0x1.555071ff60076p-4, 0x1.3b0adeb6e7d4cp-4,
                 -0x1.24dc7c92cb21p-4,  0x1.11d760bf3d203p-4, -0x1.fb69d39499d2dp-5, 0x1.cfbd8afdcb0aep-5,
                 -0x1.d1765d39fe768p-5, 0x1.0b546211c469ap-4, -0x1.eafc2a91a9edfp-5, 0x1.ab6773d38dcffp-6}},
    /* relative error 0.000 * 2^-53 */
    .atanh = {8,
              {0x1.9999999999996p-3, 0x1.2492492492f4cp-3, 0x1.c71c71c5974b7p-4, 0x1.745d18290154bp-4,
               0x1.3b1364dc4f786p-4, 0x1.11206d01d39ddp-4, 0x1.de3dab9daa15fp-5, 0x1.eac4c1001255ap-5}},
    /* relative error 0.035 * 2^-53 */
    .sin = {6,
            {-0x1.5555555555548p-3, 0x1.111111110f6fep-7, -0x1.a01a019bdf22bp-13, 0x1.71de354a4271bp-19,
             -0x1.ae5e41a7b19d1p-26, 0x1.5d882c341d4fp-33}},
    /* relative error 0.001 * 2^-53 */
    .cos = {7,
            {-0x1p-1, 0x1.555555555554ap-5, -0x1.6c16c16c14e05p-10, 0x1.a01a019c5d0bap-16,
             -0x1.27e4f7cdf70ccp-22, 0x1.1ee9c3d39759p-29, -0x1.8f9a274966db3p-37}},
    /* relative error 0.128 * 2^-53 */
    .tan = {14,
            {0x1.55555555554ep-2, 0x1.11111111195dap-3, 0x1.ba1ba1b38a26bp-5, 0x1.664f49d2550a9p-6,
             0x1.226e0dc47c496p-7, 0x1.d6d9d85de06eap-9, 0x1.7d5395542e8fcp-10, 0x1.383bbaf93ab42p-11,
             0x1.cf728b31a526bp-13, 0x1.244f402fbb365p-13, -0x1.fe285ca6a7999p-16, 0x1.86aabeee152cbp-14,
             -0x1.8922db6a77493p-15, 0x1.660a715cb9de2p-16}},
    /* relative error 0.134 * 2^-53 */
    .asin = {12,
             {0x1.555555555539p-3, 0x1.333333336e7e5p-4, 0x1.6db6db427ce1bp-5, 0x1.f1c72c37fda7bp-6,
              0x1.6e89f45a2d153p-6, 0x1.1c6be0080f131p-6, 0x1.c6fde29de9971p-7, 0x1.8ec220d419c2ap-7,
              0x1.abd6d7b44d271p-8, 0x1.3fef8a04b663p-6, -0x1.09cb24315eb4cp-6, 0x1.056ab14fa8e66p-5}},
    /* relative error 0.042 * 2^-53 */
    .atan = {20,
             {-0x1.5555555555525p-2, 0x1.99999999954bep-3,  -0x1.249249237c818p-3,  0x1.c71c717f3fbcfp-4,
              -0x1.745d11a5a0d13p-4, 0x1.3b13663c82779p-4,  -0x1.110e4e641c8c3p-4,  0x1.e1bb87af88d0bp-5,
              -0x1.ae5df1723f4b8p-5, 0x1.82d9357168852p-5,  -0x1.599fe4655f848p-5,  0x1.2c264df22c6b6p-5,
              -0x1.e9e1526ba303fp-6, 0x1.681f43bd59c5cp-6,  -0x1.c75996f1abcbcp-7,  0x1.d76e1cb4311c8p-8,
              -0x1.79ede73d3061ep-9, 0x1.b391cdd0a8bcdp-11, -0x1.3edcd652e2ac9p-13, 0x1.bb606d8962e3bp-17}},
    /* relative error 0.033 * 2^-53 */
    .tanh = {12,
             {-0x1.5555555555537p-2, 0x1.111111110eee3p-3, -0x1.ba1ba1b86c38p-5, 0x1.664f482d24074p-6,
              -0x1.226e2b60a938fp-7, 0x1.d6d2532458926p-9, -0x1.7d904872dd678p-10, 0x1.34af9685b9ff5p-11,
              -0x1.ed6b7eb57f53cp-13, 0x1.7451004967896p-14, -0x1.cf12949d65347p-16, 0x1.4f22073cca2d3p-18}},
    /* relative error 0.122 * 2^-53 */
    .erf = {12,
            {0x1.06eba8214db68p-3, -0x1.812746b0379b2p-2, 0x1.ce2f21a0408cfp-4, -0x1.b82ce311edfd2p-6,
             0x1.565bccf7e0939p-8, -0x1.c02db0144baa4p-11, 0x1.f9a2b74d2842dp-14, -0x1.f4ca1fcdf5642p-17,
             0x1.b97e3f3b8187dp-20, -0x1.5bfe580b6b3c1p-23, 0x1.d6e30e5a36bdcp-27, -0x1.ab135ef06a3dep-31}},
    /* relative error 0.073 * 2^-53 */
    .log_erfc = {18,
                 {-0x1.d97fbf27aa2a1p+0, -0x1.51c9b0006c226p+1, -0x1.afabc11a2aa9ap-1, -0x1.5477f099f8533p-5,
                  0x1.48c9d3867ad1ap-7, -0x1.033f5a75d1a1cp-9, 0x1.f1b0567e00cf3p-13, 0x1.b92db457c1d74p-16,
                  -0x1.c853c8131b1b5p-16, 0x1.448ad00c5e044p-17, -0x1.1e4a46263596ap-19,
                  0x1.ba0e22fdb798ap-23, 0x1.ec85ce165a0edp-25, -0x1.1c38407fd5fa3p-25, 0x1.21805ef957d2ap-27,
                  -0x1.657c4bb39c3edp-30, 0x1.01a12f293cbcap-33, -0x1.4e6e16cc07fa1p-38}},
};
