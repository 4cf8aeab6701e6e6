/* Ordering against the card. C11 fences order only between processors, which is too little on Arm.
 */
#ifndef WEIR_TRANSPORT_MLX5_BARRIER_H
#define WEIR_TRANSPORT_MLX5_BARRIER_H

#include <stdatomic.h>

/*
 * before_card_reads(): the card sees earlier stores to memory before later ones.
 * after_card_wrote():  later loads and stores stay behind an earlier load.
 * flush_doorbell():    orders stores to the write-combining doorbell page against all others.
 */
#if defined(__x86_64__)
#define before_card_reads() __asm__ volatile("" ::: "memory")
#define after_card_wrote() __asm__ volatile("" ::: "memory")
#define flush_doorbell() __asm__ volatile("sfence" ::: "memory")
#elif defined(__aarch64__)
#define before_card_reads() __asm__ volatile("dmb oshst" ::: "memory")
#define after_card_wrote() __asm__ volatile("dmb oshld" ::: "memory")
#define flush_doorbell() __asm__ volatile("dsb st" ::: "memory")
#else
#error "the mlx5 data path knows the barriers of x86-64 and arm64 only"
#endif

/* Earlier loads finish before a later store hands their memory back to the card. */
#define before_card_writes() after_card_wrote()

#endif
