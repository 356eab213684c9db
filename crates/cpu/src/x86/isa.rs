//! The two instruction sets. The rest of the back end names an instruction by its AVX2 form, wherever AVX-512 has one
//! that does the same; the table here gives that one.

use einloom_loops::Products;
use iced_x86::Code::{self, *};
use iced_x86::Register;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Isa {
    /// With FMA and F16C.
    Avx2,
    /// Its F, VL, BW and DQ parts.
    Avx512,
}

impl Isa {
    /// Whether this processor has it.
    pub(super) fn is_supported(self) -> bool {
        use std::is_x86_feature_detected as has;
        match self {
            Isa::Avx2 => has!("avx2") && has!("fma") && has!("f16c"),
            Isa::Avx512 => has!("avx512f") && has!("avx512vl") && has!("avx512bw") && has!("avx512dq"),
        }
    }

    /// Whether this processor has an instruction that counts the bits of lanes.
    pub(super) fn counts_bits(self) -> bool {
        self == Isa::Avx512 && std::is_x86_feature_detected!("avx512vpopcntdq")
    }

    /// The quickest narrow products that this processor has in this set.
    pub(super) fn products(self) -> Products {
        let has_vnni = match self {
            Isa::Avx2 => std::is_x86_feature_detected!("avxvnni"),
            Isa::Avx512 => std::is_x86_feature_detected!("avx512vnni"),
        };
        if has_vnni { Products::Bytes } else { Products::BytePairs }
    }

    pub(super) const fn vector_bytes(self) -> usize {
        match self {
            Isa::Avx2 => 32,
            Isa::Avx512 => 64,
        }
    }

    /// The 32-bit lanes in a register.
    pub(super) fn dwords(self) -> usize {
        self.vector_bytes() / 4
    }

    pub(super) fn vectors(self) -> impl ExactSizeIterator<Item = Register> {
        let (first, count) = match self {
            Isa::Avx2 => (Register::YMM0, 16),
            Isa::Avx512 => (Register::ZMM0, 32),
        };
        (0..count).map(move |number: u32| first + number)
    }

    /// The mask registers, but for `k0`, which cannot mask an instruction. AVX2 keeps its masks in vectors.
    pub(super) fn masks(self) -> impl ExactSizeIterator<Item = Register> {
        let count = match self {
            Isa::Avx2 => 0,
            Isa::Avx512 => 7,
        };
        (0..count).map(|number: u32| Register::K1 + number)
    }

    /// This set's form of an instruction.
    pub(super) fn opcode(self, code: Code) -> Code {
        match self {
            Isa::Avx2 => code,
            Isa::Avx512 => widened(code),
        }
    }
}

fn widened(code: Code) -> Code {
    match code {
        // Floats.
        VEX_Vaddps_ymm_ymm_ymmm256 => EVEX_Vaddps_zmm_k1z_zmm_zmmm512b32_er,
        VEX_Vaddpd_ymm_ymm_ymmm256 => EVEX_Vaddpd_zmm_k1z_zmm_zmmm512b64_er,
        VEX_Vsubps_ymm_ymm_ymmm256 => EVEX_Vsubps_zmm_k1z_zmm_zmmm512b32_er,
        VEX_Vsubpd_ymm_ymm_ymmm256 => EVEX_Vsubpd_zmm_k1z_zmm_zmmm512b64_er,
        VEX_Vmulps_ymm_ymm_ymmm256 => EVEX_Vmulps_zmm_k1z_zmm_zmmm512b32_er,
        VEX_Vmulpd_ymm_ymm_ymmm256 => EVEX_Vmulpd_zmm_k1z_zmm_zmmm512b64_er,
        VEX_Vdivps_ymm_ymm_ymmm256 => EVEX_Vdivps_zmm_k1z_zmm_zmmm512b32_er,
        VEX_Vdivpd_ymm_ymm_ymmm256 => EVEX_Vdivpd_zmm_k1z_zmm_zmmm512b64_er,
        VEX_Vminps_ymm_ymm_ymmm256 => EVEX_Vminps_zmm_k1z_zmm_zmmm512b32_sae,
        VEX_Vminpd_ymm_ymm_ymmm256 => EVEX_Vminpd_zmm_k1z_zmm_zmmm512b64_sae,
        VEX_Vmaxps_ymm_ymm_ymmm256 => EVEX_Vmaxps_zmm_k1z_zmm_zmmm512b32_sae,
        VEX_Vmaxpd_ymm_ymm_ymmm256 => EVEX_Vmaxpd_zmm_k1z_zmm_zmmm512b64_sae,
        VEX_Vfmadd213ps_ymm_ymm_ymmm256 => EVEX_Vfmadd213ps_zmm_k1z_zmm_zmmm512b32_er,
        VEX_Vfmadd213pd_ymm_ymm_ymmm256 => EVEX_Vfmadd213pd_zmm_k1z_zmm_zmmm512b64_er,
        VEX_Vfmadd231ps_ymm_ymm_ymmm256 => EVEX_Vfmadd231ps_zmm_k1z_zmm_zmmm512b32_er,
        VEX_Vfmadd231pd_ymm_ymm_ymmm256 => EVEX_Vfmadd231pd_zmm_k1z_zmm_zmmm512b64_er,
        VEX_Vsqrtps_ymm_ymmm256 => EVEX_Vsqrtps_zmm_k1z_zmmm512b32_er,
        VEX_Vsqrtpd_ymm_ymmm256 => EVEX_Vsqrtpd_zmm_k1z_zmmm512b64_er,
        VEX_Vroundps_ymm_ymmm256_imm8 => EVEX_Vrndscaleps_zmm_k1z_zmmm512b32_imm8_sae,
        VEX_Vroundpd_ymm_ymmm256_imm8 => EVEX_Vrndscalepd_zmm_k1z_zmmm512b64_imm8_sae,
        VEX_Vandps_ymm_ymm_ymmm256 => EVEX_Vandps_zmm_k1z_zmm_zmmm512b32,
        VEX_Vorps_ymm_ymm_ymmm256 => EVEX_Vorps_zmm_k1z_zmm_zmmm512b32,
        VEX_Vxorps_ymm_ymm_ymmm256 => EVEX_Vxorps_zmm_k1z_zmm_zmmm512b32,

        // Integers.
        VEX_Vpaddd_ymm_ymm_ymmm256 => EVEX_Vpaddd_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpaddq_ymm_ymm_ymmm256 => EVEX_Vpaddq_zmm_k1z_zmm_zmmm512b64,
        VEX_Vpsubd_ymm_ymm_ymmm256 => EVEX_Vpsubd_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpsubq_ymm_ymm_ymmm256 => EVEX_Vpsubq_zmm_k1z_zmm_zmmm512b64,
        VEX_Vpmulld_ymm_ymm_ymmm256 => EVEX_Vpmulld_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpmuludq_ymm_ymm_ymmm256 => EVEX_Vpmuludq_zmm_k1z_zmm_zmmm512b64,
        VEX_Vpminsd_ymm_ymm_ymmm256 => EVEX_Vpminsd_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpmaxsd_ymm_ymm_ymmm256 => EVEX_Vpmaxsd_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpand_ymm_ymm_ymmm256 => EVEX_Vpandd_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpor_ymm_ymm_ymmm256 => EVEX_Vpord_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpxor_ymm_ymm_ymmm256 => EVEX_Vpxord_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpslld_ymm_ymm_imm8 => EVEX_Vpslld_zmm_k1z_zmmm512b32_imm8,
        VEX_Vpsllq_ymm_ymm_imm8 => EVEX_Vpsllq_zmm_k1z_zmmm512b64_imm8,
        VEX_Vpsrld_ymm_ymm_imm8 => EVEX_Vpsrld_zmm_k1z_zmmm512b32_imm8,
        VEX_Vpsrlq_ymm_ymm_imm8 => EVEX_Vpsrlq_zmm_k1z_zmmm512b64_imm8,
        VEX_Vpsrad_ymm_ymm_imm8 => EVEX_Vpsrad_zmm_k1z_zmmm512b32_imm8,
        VEX_Vpsllvd_ymm_ymm_ymmm256 => EVEX_Vpsllvd_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpsllvq_ymm_ymm_ymmm256 => EVEX_Vpsllvq_zmm_k1z_zmm_zmmm512b64,
        VEX_Vpsrlvd_ymm_ymm_ymmm256 => EVEX_Vpsrlvd_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpsrlvq_ymm_ymm_ymmm256 => EVEX_Vpsrlvq_zmm_k1z_zmm_zmmm512b64,
        VEX_Vpsravd_ymm_ymm_ymmm256 => EVEX_Vpsravd_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpshufb_ymm_ymm_ymmm256 => EVEX_Vpshufb_zmm_k1z_zmm_zmmm512,
        VEX_Vpsadbw_ymm_ymm_ymmm256 => EVEX_Vpsadbw_zmm_zmm_zmmm512,
        VEX_Vpmaddubsw_ymm_ymm_ymmm256 => EVEX_Vpmaddubsw_zmm_k1z_zmm_zmmm512,
        VEX_Vpmaddwd_ymm_ymm_ymmm256 => EVEX_Vpmaddwd_zmm_k1z_zmm_zmmm512,
        VEX_Vpdpbusd_ymm_ymm_ymmm256 => EVEX_Vpdpbusd_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpdpwssd_ymm_ymm_ymmm256 => EVEX_Vpdpwssd_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpaddb_ymm_ymm_ymmm256 => EVEX_Vpaddb_zmm_k1z_zmm_zmmm512,
        VEX_Vpaddw_ymm_ymm_ymmm256 => EVEX_Vpaddw_zmm_k1z_zmm_zmmm512,
        VEX_Vpsubb_ymm_ymm_ymmm256 => EVEX_Vpsubb_zmm_k1z_zmm_zmmm512,
        VEX_Vpsubw_ymm_ymm_ymmm256 => EVEX_Vpsubw_zmm_k1z_zmm_zmmm512,
        VEX_Vpmullw_ymm_ymm_ymmm256 => EVEX_Vpmullw_zmm_k1z_zmm_zmmm512,
        VEX_Vpminub_ymm_ymm_ymmm256 => EVEX_Vpminub_zmm_k1z_zmm_zmmm512,
        VEX_Vpminuw_ymm_ymm_ymmm256 => EVEX_Vpminuw_zmm_k1z_zmm_zmmm512,
        VEX_Vpmaxub_ymm_ymm_ymmm256 => EVEX_Vpmaxub_zmm_k1z_zmm_zmmm512,
        VEX_Vpmaxuw_ymm_ymm_ymmm256 => EVEX_Vpmaxuw_zmm_k1z_zmm_zmmm512,

        // Conversions. Half a register is twice as wide too.
        VEX_Vcvtdq2ps_ymm_ymmm256 => EVEX_Vcvtdq2ps_zmm_k1z_zmmm512b32_er,
        VEX_Vcvtdq2pd_ymm_xmmm128 => EVEX_Vcvtdq2pd_zmm_k1z_ymmm256b32_er,
        VEX_Vcvttps2dq_ymm_ymmm256 => EVEX_Vcvttps2dq_zmm_k1z_zmmm512b32_sae,
        VEX_Vcvttpd2dq_xmm_ymmm256 => EVEX_Vcvttpd2dq_ymm_k1z_zmmm512b64_sae,
        VEX_Vcvtps2pd_ymm_xmmm128 => EVEX_Vcvtps2pd_zmm_k1z_ymmm256b32_sae,
        VEX_Vcvtpd2ps_xmm_ymmm256 => EVEX_Vcvtpd2ps_ymm_k1z_zmmm512b64_er,
        VEX_Vcvtph2ps_ymm_xmmm128 => EVEX_Vcvtph2ps_zmm_k1z_ymmm256_sae,
        VEX_Vcvtps2ph_xmmm128_ymm_imm8 => EVEX_Vcvtps2ph_ymmm256_k1z_zmm_imm8_sae,
        VEX_Vpmovsxdq_ymm_xmmm128 => EVEX_Vpmovsxdq_zmm_k1z_ymmm256,
        VEX_Vpmovzxbd_ymm_xmmm64 => EVEX_Vpmovzxbd_zmm_k1z_xmmm128,
        VEX_Vpmovzxbd_xmm_xmmm32 => EVEX_Vpmovzxbd_ymm_k1z_xmmm64,
        VEX_Vpmovzxwd_ymm_xmmm128 => EVEX_Vpmovzxwd_zmm_k1z_ymmm256,
        VEX_Vpmovzxwd_xmm_xmmm64 => EVEX_Vpmovzxwd_ymm_k1z_xmmm128,

        // Moves.
        VEX_Vmovups_ymm_ymmm256 => EVEX_Vmovups_zmm_k1z_zmmm512,
        VEX_Vmovups_ymmm256_ymm => EVEX_Vmovups_zmmm512_k1z_zmm,
        VEX_Vmovups_xmm_xmmm128 => EVEX_Vmovups_ymm_k1z_ymmm256,
        VEX_Vbroadcastss_ymm_m32 => EVEX_Vbroadcastss_zmm_k1z_xmmm32,
        VEX_Vbroadcastsd_ymm_m64 => EVEX_Vbroadcastsd_zmm_k1z_xmmm64,
        VEX_Vpbroadcastb_ymm_xmmm8 => EVEX_Vpbroadcastb_zmm_k1z_xmmm8,
        VEX_Vpbroadcastw_ymm_xmmm16 => EVEX_Vpbroadcastw_zmm_k1z_xmmm16,
        VEX_Vpbroadcastd_ymm_xmmm32 => EVEX_Vpbroadcastd_zmm_k1z_xmmm32,
        VEX_Vpbroadcastq_ymm_xmmm64 => EVEX_Vpbroadcastq_zmm_k1z_xmmm64,
        VEX_Vpermd_ymm_ymm_ymmm256 => EVEX_Vpermd_zmm_k1z_zmm_zmmm512b32,
        VEX_Vshufps_ymm_ymm_ymmm256_imm8 => EVEX_Vshufps_zmm_k1z_zmm_zmmm512b32_imm8,

        // These work on one block in both sets. Only the longer encoding reaches the upper sixteen registers.
        VEX_Vextractf128_xmmm128_ymm_imm8 => EVEX_Vextractf32x4_xmmm128_k1z_zmm_imm8,
        VEX_Vmovups_xmmm128_xmm => EVEX_Vmovups_xmmm128_k1z_xmm,
        VEX_Vmovss_m32_xmm => EVEX_Vmovss_m32_k1_xmm,
        VEX_Vmovsd_m64_xmm => EVEX_Vmovsd_m64_k1_xmm,
        VEX_Vmovq_xmm_rm64 => EVEX_Vmovq_xmm_rm64,
        VEX_Vpextrb_r32m8_xmm_imm8 => EVEX_Vpextrb_r32m8_xmm_imm8,
        VEX_Vpextrw_r32m16_xmm_imm8 => EVEX_Vpextrw_r32m16_xmm_imm8,
        VEX_Vpextrd_rm32_xmm_imm8 => EVEX_Vpextrd_rm32_xmm_imm8,
        VEX_Vpextrq_rm64_xmm_imm8 => EVEX_Vpextrq_rm64_xmm_imm8,

        // These have a mask register in place of a vector.
        VEX_Vcmpps_ymm_ymm_ymmm256_imm8 => EVEX_Vcmpps_kr_k1_zmm_zmmm512b32_imm8_sae,
        VEX_Vcmppd_ymm_ymm_ymmm256_imm8 => EVEX_Vcmppd_kr_k1_zmm_zmmm512b64_imm8_sae,
        VEX_Vpcmpeqd_ymm_ymm_ymmm256 => EVEX_Vpcmpeqd_kr_k1_zmm_zmmm512b32,
        VEX_Vpcmpeqq_ymm_ymm_ymmm256 => EVEX_Vpcmpeqq_kr_k1_zmm_zmmm512b64,
        VEX_Vpcmpgtd_ymm_ymm_ymmm256 => EVEX_Vpcmpgtd_kr_k1_zmm_zmmm512b32,
        VEX_Vpcmpgtq_ymm_ymm_ymmm256 => EVEX_Vpcmpgtq_kr_k1_zmm_zmmm512b64,
        VEX_Vmovmskps_r32_ymm => VEX_Kmovw_r32_kr,

        // The encoder refuses a `zmm` operand of an AVX2 form, so a missing row cannot pass unseen.
        _ => code,
    }
}
