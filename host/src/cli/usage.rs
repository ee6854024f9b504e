//! Generated phone usage, for the demo and the benchmark.

use std::io::{Result, Write};

/// Writes `count` events as NDJSON, spread over four months.
pub fn write(count: u64, customers: u64, seed: u64, out: &mut impl Write) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(seed);
    for index in 0..count {
        let from = random.u64(..customers);
        let (category, kind) =
            [("sms", "Sms"), ("sms", "Sms"), ("mms", "Mms"), ("call", "Call")][random.usize(..4)];
        let (month, day, minute) = (1 + index * 4 / count, random.u8(1..=28), random.u8(..60));
        let (to, cents) = (random.u32(..10_000_000), random.u16(..300));
        let seconds = if kind == "Call" { random.u16(..600) } else { 0 };
        write!(out, r#"{{"stream":"{category}-{from}","type":"{kind}","data":{{"from":"{from}","#)?;
        write!(out, r#""name":"Customer {from}","to":"+1555{to:07}","#)?;
        write!(out, r#""at":"2013-{month:02}-{day:02}T10:{minute:02}:00Z","#)?;
        writeln!(out, r#""seconds":{seconds},"cents":{cents}}}}}"#)?;
    }
    Ok(())
}
