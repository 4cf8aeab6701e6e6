/*
 * MPI's constants in the three binary interfaces. Each row is X(name, MPICH's, Open MPI's, the
 * standard's), and a handle of Open MPI's is the address of a symbol. With them here, a build needs
 * no MPI headers. The tests compare them with each library's mpi.h.
 */
#ifndef WEIR_LAYER_CONSTANTS_H
#define WEIR_LAYER_CONSTANTS_H

/* clang-format off */
#define ABI_NUMBERS(X) \
    X(MPI_SUCCESS, 0, 0, 0) \
    X(MPI_ERR_ARG, 12, 13, 13) \
    X(MPI_ERR_COUNT, 2, 2, 2) \
    X(MPI_ERR_BUFFER, 1, 1, 1) \
    X(MPI_ERR_TYPE, 3, 3, 3) \
    X(MPI_ERR_REQUEST, 19, 7, 7) \
    X(MPI_ERR_TRUNCATE, 14, 15, 15) \
    X(MPI_ERR_OTHER, 15, 16, 16) \
    X(MPI_ERR_IN_STATUS, 17, 18, 19) \
    X(MPI_ERR_NO_MEM, 34, 39, 39) \
    X(MPI_ERR_PENDING, 18, 19, 18) \
    X(MPI_ERR_RANK, 6, 6, 6) \
    X(MPI_ERR_OP, 9, 10, 10) \
    X(MPI_ERR_GROUP, 8, 9, 9) \
    X(MPI_ERR_ASSERT, 53, 22, 22) \
    X(MPI_ERR_LOCKTYPE, 47, 37, 37) \
    X(MPI_ERR_BASE, 46, 24, 24) \
    X(MPI_ERR_DISP, 52, 26, 26) \
    X(MPI_ERR_RMA_RANGE, 55, 68, 48) \
    X(MPI_ERR_RMA_SYNC, 50, 47, 50) \
    X(MPI_ERR_RMA_FLAVOR, 58, 70, 57) \
    X(MPI_ANY_SOURCE, -2, -1, -1) \
    X(MPI_ANY_TAG, -1, -1, -2) \
    X(MPI_PROC_NULL, -1, -2, -3) \
    X(MPI_UNDEFINED, -32766, -32766, -32766) \
    X(MPI_THREAD_MULTIPLE, 3, 3, 4096) \
    X(MPI_TAG_UB, 1681915905, 0, 501) \
    X(MPI_CART, 2, 1, 211) \
    X(MPI_GRAPH, 1, 2, 212) \
    X(MPI_DIST_GRAPH, 3, 3, 213) \
    X(MPI_COMBINER_NAMED, 1, 0, 101) \
    X(MPI_COMBINER_DUP, 2, 1, 102) \
    X(MPI_COMBINER_CONTIGUOUS, 3, 2, 103) \
    X(MPI_COMBINER_VECTOR, 4, 3, 104) \
    X(MPI_COMBINER_HVECTOR, 6, 5, 105) \
    X(MPI_COMBINER_INDEXED, 7, 6, 106) \
    X(MPI_COMBINER_HINDEXED, 9, 8, 107) \
    X(MPI_COMBINER_INDEXED_BLOCK, 10, 9, 108) \
    X(MPI_COMBINER_HINDEXED_BLOCK, 19, 18, 109) \
    X(MPI_COMBINER_STRUCT, 12, 11, 110) \
    X(MPI_COMBINER_SUBARRAY, 13, 12, 111) \
    X(MPI_COMBINER_DARRAY, 14, 13, 112) \
    X(MPI_COMBINER_RESIZED, 18, 17, 116) \
    X(MPI_COMBINER_F90_REAL, 15, 14, 113) \
    X(MPI_COMBINER_F90_COMPLEX, 16, 15, 114) \
    X(MPI_COMBINER_F90_INTEGER, 17, 16, 115) \
    X(MPI_ORDER_C, 56, 0, 12) \
    X(MPI_DISTRIBUTE_CYCLIC, 122, 1, 18) \
    X(MPI_DISTRIBUTE_NONE, 123, 2, 16) \
    X(MPI_DISTRIBUTE_DFLT_DARG, -49767, -1, 19) \
    X(MPI_LOCK_EXCLUSIVE, 234, 1, 301) \
    X(MPI_LOCK_SHARED, 235, 2, 302) \
    X(MPI_MODE_NOCHECK, 1024, 1, 1024) \
    X(MPI_MODE_NOSTORE, 2048, 8, 8192) \
    X(MPI_MODE_NOPUT, 4096, 4, 4096) \
    X(MPI_MODE_NOPRECEDE, 8192, 2, 2048) \
    X(MPI_MODE_NOSUCCEED, 16384, 16, 16384) \
    X(MPI_WIN_BASE, 1711276033, 7, 601) \
    X(MPI_WIN_SIZE, 1711276035, 8, 603) \
    X(MPI_WIN_DISP_UNIT, 1711276037, 9, 602) \
    X(MPI_WIN_CREATE_FLAVOR, 1711276039, 10, 604) \
    X(MPI_WIN_MODEL, 1711276041, 11, 605) \
    X(MPI_WIN_FLAVOR_CREATE, 1, 1, 311) \
    X(MPI_WIN_FLAVOR_ALLOCATE, 2, 2, 312) \
    X(MPI_WIN_FLAVOR_DYNAMIC, 3, 3, 313) \
    X(MPI_WIN_FLAVOR_SHARED, 4, 4, 314) \
    X(MPI_WIN_UNIFIED, 2, 0, 321)

#define ABI_POINTERS(X) \
    X(MPI_STATUS_IGNORE, 1, 0, 0) \
    X(MPI_STATUSES_IGNORE, 1, 0, 0) \
    X(MPI_IN_PLACE, -1, 1, 1)

#define ABI_HANDLES(X) \
    X(MPI_COMM_NULL, 0x04000000, ompi_mpi_comm_null, 0x100) \
    X(MPI_COMM_WORLD, 0x44000000, ompi_mpi_comm_world, 0x101) \
    X(MPI_COMM_SELF, 0x44000001, ompi_mpi_comm_self, 0x102) \
    X(MPI_WIN_NULL, 0x20000000, ompi_mpi_win_null, 0x110) \
    X(MPI_REQUEST_NULL, 0x2c000000, ompi_request_null, 0x180) \
    X(MPI_MESSAGE_NULL, 0x2c000000, ompi_message_null, 0x128) \
    X(MPI_MESSAGE_NO_PROC, 0x6c000000, ompi_message_no_proc, 0x129) \
    X(MPI_INFO_NULL, 0x1c000000, ompi_mpi_info_null, 0x130) \
    X(MPI_ERRORS_ARE_FATAL, 0x54000000, ompi_mpi_errors_are_fatal, 0x141) \
    X(MPI_ERRORS_RETURN, 0x54000001, ompi_mpi_errors_return, 0x143) \
    X(MPI_DATATYPE_NULL, 0x0c000000, ompi_mpi_datatype_null, 0x200) \
    X(MPI_GROUP_NULL, 0x08000000, ompi_mpi_group_null, 0x108) \
    X(MPI_GROUP_EMPTY, 0x48000000, ompi_mpi_group_empty, 0x109) \
    X(MPI_MIN, 0x58000002, ompi_mpi_op_min, 0x22) \
    X(MPI_MAX, 0x58000001, ompi_mpi_op_max, 0x23) \
    X(MPI_SUM, 0x58000003, ompi_mpi_op_sum, 0x21) \
    X(MPI_PROD, 0x58000004, ompi_mpi_op_prod, 0x24) \
    X(MPI_LOR, 0x58000007, ompi_mpi_op_lor, 0x31) \
    X(MPI_LAND, 0x58000005, ompi_mpi_op_land, 0x30) \
    X(MPI_LXOR, 0x58000009, ompi_mpi_op_lxor, 0x32) \
    X(MPI_BOR, 0x58000008, ompi_mpi_op_bor, 0x29) \
    X(MPI_BAND, 0x58000006, ompi_mpi_op_band, 0x28) \
    X(MPI_BXOR, 0x5800000a, ompi_mpi_op_bxor, 0x2a) \
    X(MPI_MINLOC, 0x5800000b, ompi_mpi_op_minloc, 0x38) \
    X(MPI_MAXLOC, 0x5800000c, ompi_mpi_op_maxloc, 0x39) \
    X(MPI_REPLACE, 0x5800000d, ompi_mpi_op_replace, 0x3c) \
    X(MPI_NO_OP, 0x5800000e, ompi_mpi_op_no_op, 0x3d) \
    X(MPI_BYTE, 0x4c00010d, ompi_mpi_byte, 0x247) \
    X(MPI_SIGNED_CHAR, 0x4c000118, ompi_mpi_signed_char, 0x244) \
    X(MPI_SHORT, 0x4c000203, ompi_mpi_short, 0x208) \
    X(MPI_INT, 0x4c000405, ompi_mpi_int, 0x209) \
    X(MPI_LONG, 0x4c000807, ompi_mpi_long, 0x20a) \
    X(MPI_LONG_LONG, 0x4c000809, ompi_mpi_long_long_int, 0x20b) \
    X(MPI_INT8_T, 0x4c000137, ompi_mpi_int8_t, 0x240) \
    X(MPI_INT16_T, 0x4c000238, ompi_mpi_int16_t, 0x248) \
    X(MPI_INT32_T, 0x4c000439, ompi_mpi_int32_t, 0x250) \
    X(MPI_INT64_T, 0x4c00083a, ompi_mpi_int64_t, 0x258) \
    X(MPI_UNSIGNED_CHAR, 0x4c000102, ompi_mpi_unsigned_char, 0x245) \
    X(MPI_UNSIGNED_SHORT, 0x4c000204, ompi_mpi_unsigned_short, 0x20c) \
    X(MPI_UNSIGNED, 0x4c000406, ompi_mpi_unsigned, 0x20d) \
    X(MPI_UNSIGNED_LONG, 0x4c000808, ompi_mpi_unsigned_long, 0x20e) \
    X(MPI_UNSIGNED_LONG_LONG, 0x4c000819, ompi_mpi_unsigned_long_long, 0x20f) \
    X(MPI_UINT8_T, 0x4c00013b, ompi_mpi_uint8_t, 0x241) \
    X(MPI_UINT16_T, 0x4c00023c, ompi_mpi_uint16_t, 0x249) \
    X(MPI_UINT32_T, 0x4c00043d, ompi_mpi_uint32_t, 0x251) \
    X(MPI_UINT64_T, 0x4c00083e, ompi_mpi_uint64_t, 0x259) \
    X(MPI_AINT, 0x4c000843, ompi_mpi_aint, 0x201) \
    X(MPI_OFFSET, 0x4c000844, ompi_mpi_offset, 0x203) \
    X(MPI_COUNT, 0x4c000845, ompi_mpi_count, 0x202) \
    X(MPI_INTEGER, 0x4c00041b, ompi_mpi_integer, 0x219) \
    X(MPI_INTEGER1, 0x4c00012d, ompi_mpi_integer1, 0x2c1) \
    X(MPI_INTEGER2, 0x4c00022f, ompi_mpi_integer2, 0x2c9) \
    X(MPI_INTEGER4, 0x4c000430, ompi_mpi_integer4, 0x2d1) \
    X(MPI_INTEGER8, 0x4c000831, ompi_mpi_integer8, 0x2d9) \
    X(MPI_FLOAT, 0x4c00040a, ompi_mpi_float, 0x210) \
    X(MPI_DOUBLE, 0x4c00080b, ompi_mpi_double, 0x214) \
    X(MPI_REAL, 0x4c00041c, ompi_mpi_real, 0x21a) \
    X(MPI_DOUBLE_PRECISION, 0x4c00081f, ompi_mpi_dblprec, 0x21c) \
    X(MPI_REAL4, 0x4c000427, ompi_mpi_real4, 0x2d2) \
    X(MPI_REAL8, 0x4c000829, ompi_mpi_real8, 0x2da) \
    X(MPI_C_FLOAT_COMPLEX, 0x4c000840, ompi_mpi_c_float_complex, 0x212) \
    X(MPI_C_DOUBLE_COMPLEX, 0x4c001041, ompi_mpi_c_double_complex, 0x216) \
    X(MPI_CXX_FLOAT_COMPLEX, 0x4c000834, ompi_mpi_cxx_cplex, 0x213) \
    X(MPI_CXX_DOUBLE_COMPLEX, 0x4c001035, ompi_mpi_cxx_dblcplex, 0x217) \
    X(MPI_COMPLEX, 0x4c00081e, ompi_mpi_cplex, 0x21b) \
    X(MPI_DOUBLE_COMPLEX, 0x4c001022, ompi_mpi_dblcplex, 0x21d) \
    X(MPI_COMPLEX8, 0x4c000828, ompi_mpi_complex8, 0x2db) \
    X(MPI_COMPLEX16, 0x4c00102a, ompi_mpi_complex16, 0x2e3) \
    X(MPI_C_BOOL, 0x4c00013f, ompi_mpi_c_bool, 0x238) \
    X(MPI_CXX_BOOL, 0x4c000133, ompi_mpi_cxx_bool, 0x239) \
    X(MPI_SHORT_INT, 0x8c000003, ompi_mpi_short_int, 0x22c) \
    X(MPI_2INT, 0x4c000816, ompi_mpi_2int, 0x22b) \
    X(MPI_LONG_INT, 0x8c000002, ompi_mpi_long_int, 0x22a) \
    X(MPI_FLOAT_INT, 0x8c000000, ompi_mpi_float_int, 0x228) \
    X(MPI_DOUBLE_INT, 0x8c000001, ompi_mpi_double_int, 0x229) \
    X(MPI_2INTEGER, 0x4c000820, ompi_mpi_2integer, 0x232) \
    X(MPI_2REAL, 0x4c000821, ompi_mpi_2real, 0x230) \
    X(MPI_2DOUBLE_PRECISION, 0x4c001023, ompi_mpi_2dblprec, 0x231) \
    X(MPI_LONG_DOUBLE_INT, 0x8c000004, ompi_mpi_longdbl_int, 0x22d) \
    X(MPI_LONG_DOUBLE, 0x4c00100c, ompi_mpi_long_double, 0x220) \
    X(MPI_C_LONG_DOUBLE_COMPLEX, 0x4c002042, ompi_mpi_c_long_double_complex, 0x224) \
    X(MPI_CXX_LONG_DOUBLE_COMPLEX, 0x4c002036, ompi_mpi_cxx_ldblcplex, 0x225) \
    X(MPI_CHAR, 0x4c000101, ompi_mpi_char, 0x243) \
    X(MPI_WCHAR, 0x4c00040e, ompi_mpi_wchar, 0x23c) \
    X(MPI_CHARACTER, 0x4c00011a, ompi_mpi_character, 0x21e) \
    X(MPI_LOGICAL, 0x4c00041d, ompi_mpi_logical, 0x218)
/* clang-format on */

#endif
