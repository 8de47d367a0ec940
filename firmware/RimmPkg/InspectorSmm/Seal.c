/** @file
  AES-256-CBC and HMAC-SHA-256, from EDK2's OpenSSL, with all that depends on the keys
  alone worked out once.

  BaseCryptLib's HMAC allocates memory on each use, and its AES never takes the
  processor's instructions. So the HMAC is made from its SHA-256, and OpenSSL's AES-NI
  routines are called by name.

  SPDX-License-Identifier: BSD-2-Clause-Patent
**/

#include "InspectorInternal.h"

#define SHA256_BLOCK_BYTES  64

//
// In OpenSSL's copy of CPUID: words 0 and 1 are leaf 1's EDX and ECX, and 2 is leaf 7's EBX.
//
#define WORD1_AES   BIT25
#define WORD1_AVX   (BIT11 | BIT28)
#define WORD2_AVX2  BIT5
#define WORD2_SHA   BIT29

///
/// Room for OpenSSL's AES_KEY.
///
typedef struct {
  UINT64    Words[32];
} AES_SCHEDULE;

extern UINT32  OPENSSL_ia32cap_P[];

INT32
aesni_set_encrypt_key (
  CONST UINT8   *Key,
  INT32         Bits,
  AES_SCHEDULE  *Schedule
  );

INT32
aesni_set_decrypt_key (
  CONST UINT8   *Key,
  INT32         Bits,
  AES_SCHEDULE  *Schedule
  );

VOID
aesni_cbc_encrypt (
  CONST VOID          *Input,
  VOID                *Output,
  UINTN               Bytes,
  CONST AES_SCHEDULE  *Schedule,
  UINT8               *Iv,
  INT32               Encrypt
  );

STATIC AES_SCHEDULE  mEncrypting;
STATIC AES_SCHEDULE  mDecrypting;
STATIC VOID          *mAes;
STATIC VOID          *mInner;
STATIC VOID          *mOuter;
STATIC VOID          *mHash;

BOOLEAN
SealInit (
  VOID
  )
{
  //
  // SMM's entry saves the SSE registers and no wider ones.
  //
  OPENSSL_ia32cap_P[1] &= ~WORD1_AVX;
  OPENSSL_ia32cap_P[2] &= ~WORD2_AVX2;
  mFlags               |= (OPENSSL_ia32cap_P[1] & WORD1_AES) != 0 ? INSPECTOR_HAS_AES : 0;
  mFlags               |= (OPENSSL_ia32cap_P[2] & WORD2_SHA) != 0 ? INSPECTOR_HAS_SHA : 0;

  mAes   = AllocatePool (AesGetContextSize ());
  mInner = AllocatePool (Sha256GetContextSize ());
  mOuter = AllocatePool (Sha256GetContextSize ());
  mHash  = AllocatePool (Sha256GetContextSize ());
  return mAes != NULL && mInner != NULL && mOuter != NULL && mHash != NULL;
}

/**
  Starts a hash with the padded key, as RFC 2104 has it.

  @param[out] Context  The hash.
  @param[in]  Key      INSPECTOR_KEY_BYTES.
  @param[in]  Pad      The inner or the outer byte.
**/
STATIC
VOID
StartWithKey (
  OUT VOID         *Context,
  IN  CONST UINT8  *Key,
  IN  UINT8        Pad
  )
{
  UINT8  Block[SHA256_BLOCK_BYTES];
  UINTN  Index;

  for (Index = 0; Index < sizeof (Block); Index++) {
    Block[Index] = Pad ^ (Index < INSPECTOR_KEY_BYTES ? Key[Index] : 0);
  }

  Sha256Init (Context);
  Sha256Update (Context, Block, sizeof (Block));
}

VOID
SetKeys (
  IN OUT UINT8  *Keys
  )
{
  if ((mFlags & INSPECTOR_HAS_AES) != 0) {
    aesni_set_encrypt_key (Keys, 8 * INSPECTOR_KEY_BYTES, &mEncrypting);
    aesni_set_decrypt_key (Keys, 8 * INSPECTOR_KEY_BYTES, &mDecrypting);
  } else {
    AesInit (mAes, Keys, 8 * INSPECTOR_KEY_BYTES);
  }

  StartWithKey (mInner, Keys + INSPECTOR_KEY_BYTES, 0x36);
  StartWithKey (mOuter, Keys + INSPECTOR_KEY_BYTES, 0x5c);
  ZeroMem (Keys, 2 * INSPECTOR_KEY_BYTES);
  mFlags |= INSPECTOR_HAS_KEY;
}

VOID
Authenticate (
  IN  CONST VOID  *Message,
  IN  UINTN       Bytes,
  OUT UINT8       *Tag
  )
{
  Sha256Duplicate (mInner, mHash);
  Sha256Update (mHash, Message, Bytes);
  Sha256Final (mHash, Tag);
  Sha256Duplicate (mOuter, mHash);
  Sha256Update (mHash, Tag, INSPECTOR_DIGEST_BYTES);
  Sha256Final (mHash, Tag);
}

BOOLEAN
IsAuthentic (
  IN CONST UINT8  *Message,
  IN UINTN        Bytes
  )
{
  UINT8           Tag[INSPECTOR_DIGEST_BYTES];
  volatile UINT8  Difference;
  UINTN           Index;

  Authenticate (Message, Bytes, Tag);
  Difference = 0;
  for (Index = 0; Index < sizeof (Tag); Index++) {
    Difference |= Tag[Index] ^ Message[Bytes + Index];
  }

  return Difference == 0;
}

VOID
Cipher (
  IN  CONST VOID   *Input,
  OUT VOID         *Output,
  IN  UINTN        Bytes,
  IN  CONST UINT8  *Iv,
  IN  BOOLEAN      Encrypt
  )
{
  UINT8  Chain[AES_BLOCK_SIZE];

  if ((mFlags & INSPECTOR_HAS_AES) != 0) {
    CopyMem (Chain, Iv, sizeof (Chain));
    aesni_cbc_encrypt (Input, Output, Bytes, Encrypt ? &mEncrypting : &mDecrypting, Chain, Encrypt);
  } else if (Encrypt) {
    AesCbcEncrypt (mAes, Input, Bytes, Iv, Output);
  } else {
    AesCbcDecrypt (mAes, Input, Bytes, Iv, Output);
  }
}
