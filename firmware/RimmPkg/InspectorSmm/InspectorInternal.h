/** @file
  The Inspector's files share these declarations. Every buffer here lies in SMRAM.

  SPDX-License-Identifier: BSD-2-Clause-Patent
**/

#ifndef INSPECTOR_INTERNAL_H_
#define INSPECTOR_INTERNAL_H_

#include <PiSmm.h>

#include <Library/BaseCryptLib.h>
#include <Library/BaseLib.h>
#include <Library/BaseMemoryLib.h>
#include <Library/MemoryAllocationLib.h>
#include <Library/SmmServicesTableLib.h>
#include <Library/UefiBootServicesTableLib.h>

#include "Inspector.h"

///
/// This is the time and the number of bytes that one Bin may still spend.
///
typedef struct {
  UINT64    StartTsc;
  UINT64    LimitTicks;
  UINT64    BytesLeft;
  UINT64    HashTicks;
} INSPECTOR_WORK;

///
/// The page tables of the interrupted system, and the last page found in them.
///
typedef struct {
  UINT64    Root;
  UINTN     Levels;
  UINT64    Virtual;
  UINT64    Physical;
  UINT64    Size;
  UINT64    LastTable;  ///< If Size is 4 KiB, the table that has that page and its neighbours.
} INSPECTOR_SPACE;

typedef struct {
  UINT64    Value;
  UINT64    Limit;  ///< A descriptor table's limit if the save state has it, and otherwise 0.
} REGISTER_STATE;

///
/// INSPECTOR_HAS_*.
///
extern UINT32  mFlags;

/**
  Chooses the processor's instructions, and allocates the contexts.

  @return Whether there was memory.
**/
BOOLEAN
SealInit (
  VOID
  );

/**
  Takes the keys, and forgets the caller's copy.

  @param[in,out] Keys  The AES key, then the HMAC key.
**/
VOID
SetKeys (
  IN OUT UINT8  *Keys
  );

/**
  Makes a message's HMAC.

  @param[in]  Message  The header and the encrypted part.
  @param[in]  Bytes    Their length.
  @param[out] Tag      The HMAC.
**/
VOID
Authenticate (
  IN  CONST VOID  *Message,
  IN  UINTN       Bytes,
  OUT UINT8       *Tag
  );

/**
  Checks the HMAC that follows a message, in constant time.

  @param[in] Message  The header and the encrypted part.
  @param[in] Bytes    Their length.

  @return Whether it is right.
**/
BOOLEAN
IsAuthentic (
  IN CONST UINT8  *Message,
  IN UINTN        Bytes
  );

/**
  Encrypts or decrypts with AES-256-CBC.

  @param[in]  Input    Whole blocks.
  @param[out] Output   Room for as many blocks.
  @param[in]  Bytes    Their length.
  @param[in]  Iv       One block.
  @param[in]  Encrypt  The direction.
**/
VOID
Cipher (
  IN  CONST VOID   *Input,
  OUT VOID         *Output,
  IN  UINTN        Bytes,
  IN  CONST UINT8  *Iv,
  IN  BOOLEAN      Encrypt
  );

/**
  Notes which memory will be the operating system's. Until then, none may be read.
  Needs boot services.
**/
VOID
LearnMemory (
  VOID
  );

/**
  Tells whether a range is RAM that may be read on request.

  @param[in] Start  A physical address.
  @param[in] Bytes  Its length.

  @return FALSE for SMRAM, devices, holes, and what the firmware had reserved by the end of DXE.
**/
BOOLEAN
IsReadable (
  IN UINT64  Start,
  IN UINT64  Bytes
  );

/**
  Finds a virtual address. The tables are the operating system's, and so not trusted.

  @param[in,out] Space     The tables.
  @param[in]     Virtual   The address.
  @param[out]    Physical  Where it leads, which may yet be forbidden.

  @return TaskDone, TaskUnmapped, or TaskForbidden for a table that is not readable.
**/
INSPECTOR_TASK_STATUS
Translate (
  IN OUT INSPECTOR_SPACE  *Space,
  IN     UINT64           Virtual,
  OUT    UINT64           *Physical
  );

/**
  Finds the CPU protocol.

  @return Whether the firmware has it.
**/
BOOLEAN
BootCpuInit (
  VOID
  );

/**
  Notes which processor has the BSP flag. Until one is found, every Task is forbidden.
  Ring 0 can change the flag, so this must come before any third party's code runs.
**/
VOID
FindBootCpu (
  VOID
  );

/**
  Waits until the boot processor is in SMM. Its state may be read only after that.

  @param[in] Work  The Bin's allowance.

  @return TaskDone, TaskOutOfTime, or TaskForbidden if no boot processor was found.
**/
INSPECTOR_TASK_STATUS
AwaitBootCpu (
  IN CONST INSPECTOR_WORK  *Work
  );

/**
  Reads a register that the boot processor had when it was interrupted.

  @param[in]  Register  An INSPECTOR_REGISTER.
  @param[out] State     What it held.

  @return Whether there is such a register, and it could be read.
**/
BOOLEAN
ReadRegister (
  IN  UINTN           Register,
  OUT REGISTER_STATE  *State
  );

/**
  Reads an MSR of the boot processor.

  @param[in]  Msr    One that every processor has.
  @param[out] Value  What it holds.
  @param[in]  Work   The Bin's allowance.

  @return Whether that processor answered in time.
**/
BOOLEAN
ReadBootMsr (
  IN  UINT32                Msr,
  OUT UINT64                *Value,
  IN  CONST INSPECTOR_WORK  *Work
  );

/**
  Allocates the context.

  @return Whether there was memory.
**/
BOOLEAN
MeasureInit (
  VOID
  );

/**
  Carries out a Bin's Tasks.

  @param[in]     Tasks    The decrypted Tasks.
  @param[out]    Results  A Result for each Task.
  @param[in]     Count    The number of Tasks.
  @param[in,out] Work     The Bin's allowance.
**/
VOID
MeasureAll (
  IN     CONST INSPECTOR_TASK  *Tasks,
  OUT    INSPECTOR_RESULT      *Results,
  IN     UINTN                 Count,
  IN OUT INSPECTOR_WORK        *Work
  );

#endif
