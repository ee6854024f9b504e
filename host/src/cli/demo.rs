//! `demo`: runs real commands on generated data, and shows each one.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::time::Instant;

use anyhow::Result;

use super::output::{Output, counted};
use super::usage;

const CART: &[u8] = include_bytes!("../../demo/cart.wasm");
const BILLING: &[u8] = include_bytes!("../../demo/billing.wasm");
const STATEMENTS: &[u8] = include_bytes!("../../demo/statements.wasm");
const REVENUE: &[u8] = include_bytes!("../../demo/revenue.wasm");
const BANK: &[u8] = include_bytes!("../../demo/bank.wasm");
const USAGE_EVENTS: u64 = 500_000;
const CUSTOMERS: u64 = 5_000;

const CART_CSV: &str = "\
cart,action,at,customer_id,customer_name,product_id,product_name,price_cents
1,Create,2024-05-01T10:00:00Z,7,Customer 7,,,
1,Add,2024-05-01T10:01:00Z,,,tea,Green tea,350
1,Add,2024-05-01T10:02:00Z,,,mug,Blue mug,900
1,Remove,2024-05-01T10:09:00Z,,,pot,,
";

const BANK_CSV: &str = "\
account,kind,at,amount_cents
1,Credit,2023-12-30T09:00:00Z,2500000
2,Credit,2024-01-02T09:00:00Z,40000
1,Debit,2024-01-03T09:00:00Z,1200000
2,Debit,2024-01-04T09:00:00Z,45000
";

/// Runs a command line, given without the program's name.
pub type Execute<'a> = &'a dyn Fn(&[&str], &mut Output) -> Result<()>;

struct Demo<'a> {
    execute: Execute<'a>,
    out: &'a mut Output,
}

impl Demo<'_> {
    fn tell(&mut self, text: &str) -> Result<()> {
        self.out.say(format_args!("\n# {text}"))
    }

    fn show(&mut self, arguments: &[&str]) -> Result<()> {
        let quoted = |word: &&str| {
            if word.contains(['{', ' ', '>']) { format!("'{word}'") } else { word.to_string() }
        };
        self.out.say(format_args!(
            "$ foldhost {}",
            arguments.iter().map(quoted).collect::<Vec<_>>().join(" ")
        ))?;
        self.out.flush()?;
        self.out.restart_bar();
        (self.execute)(arguments, self.out)
    }

    fn cart(&mut self) -> Result<()> {
        fs::write("carts.csv", CART_CSV)?;
        fs::write("cart.wasm", CART)?;
        self.tell(
            "Any rows become events: templates say which stream, type and time each one has.",
        )?;
        self.show(&[
            "import",
            "carts.csv",
            "--stream",
            "cart-{cart}",
            "--type",
            "{action}",
            "--time",
            "{at}",
        ])?;
        self.tell("A projection folds each stream's events into a state, inside a sandbox (examples/cart).")?;
        self.show(&["deploy", "cart", "cart.wasm"])?;
        self.show(&["get", "cart", "cart-1"])?;
        self.tell("A teapot arrives late. It went in before it was taken out, so the total stays as it was.")?;
        let pot = r#"{"product_id":"pot","product_name":"Teapot","price_cents":2500}"#;
        self.show(&["append", "cart-1", "Add", pot, "--time", "2024-05-01T10:05:00Z"])?;
        self.show(&["get", "cart", "cart-1"])
    }

    fn billing(&mut self) -> Result<()> {
        let mut file = BufWriter::new(File::create("usage.ndjson")?);
        usage::write(USAGE_EVENTS, CUSTOMERS, 1, &mut file)?;
        file.flush()?;
        fs::write("billing.wasm", BILLING)?;
        self.tell("Keys can be computed: three kinds of stream, one bill a customer and month (examples/billing).")?;
        self.show(&["import", "usage.ndjson"])?;
        self.show(&["deploy", "billing", "billing.wasm"])?;
        self.show(&["query", "billing", "--prefix", "customers/42/"])?;
        self.tell("Results can always be folded again from the log, and come out the same.")?;
        let started = Instant::now();
        self.show(&["rebuild", "billing"])?;
        self.out.say(format_args!(
            "({} in {:.2?})",
            counted(USAGE_EVENTS, "event"),
            started.elapsed()
        ))
    }

    fn search(&mut self) -> Result<()> {
        fs::write("statements.wasm", STATEMENTS)?;
        self.tell("Results are documents: filter, sort and search them, or use SQL (examples/statements).")?;
        self.show(&["deploy", "statements", "statements.wasm"])?;
        self.show(&[
            "query",
            "statements",
            "--search",
            "customer 42",
            "--where",
            "month>=2013-03",
        ])?;
        self.show(&["sql", "SELECT month, max(total_cents) AS most FROM statements GROUP BY month"])
    }

    fn links(&mut self) -> Result<()> {
        fs::write("bank.csv", BANK_CSV)?;
        fs::write("bank.wasm", BANK)?;
        self.tell(
            "A fold can link events into streams of its own, and emit new ones (examples/bank).",
        )?;
        let mapping = ["--stream", "account-{account}", "--type", "{kind}", "--time", "{at}"];
        self.show(&[&["import", "bank.csv"][..], &mapping].concat())?;
        self.show(&["deploy", "bank", "bank.wasm"])?;
        self.show(&["read", "large"])?;
        self.show(&["read", "alerts"])
    }

    fn delete(&mut self) -> Result<()> {
        fs::write("revenue.wasm", REVENUE)?;
        self.tell("A projection can fold the results of another (examples/revenue).")?;
        self.show(&["deploy", "revenue", "revenue.wasm"])?;
        self.show(&["get", "revenue", "2013-01"])?;
        self.tell("Customer 42 asks to be forgotten. Every result repairs itself, and the files are cleared.")?;
        for stream in ["sms-42", "mms-42", "call-42"] {
            self.show(&["delete", stream, "--yes"])?;
        }
        self.show(&["get", "revenue", "2013-01"])?;
        self.show(&["query", "statements", "--search", "customer 42"])
    }

    fn fault(&mut self) -> Result<()> {
        self.tell("A bad event stops its projection there. Nothing is skipped unless you say so.")?;
        let sms = r#"{"from":"43","name":"Customer 43","at":"2013-04-30T12:00:00Z","cents":"ten"}"#;
        self.show(&["append", "sms-43", "Sms", sms])?;
        if let Err(error) = self.show(&["get", "billing", "customers/43/2013-04"]) {
            self.out.say(format_args!("error: {error}"))?;
        }
        self.show(&["skip", "billing"])?;
        self.show(&["get", "billing", "customers/43/2013-04"])
    }
}

/// Works in a temporary folder, which it makes the current one meanwhile.
pub fn run(execute: Execute<'_>, out: &mut Output) -> Result<()> {
    let (home, folder) = (std::env::current_dir()?, tempfile::tempdir()?);
    std::env::set_current_dir(&folder)?;
    let mut demo = Demo { execute, out };
    let told = demo
        .cart()
        .and_then(|()| demo.billing())
        .and_then(|()| demo.search())
        .and_then(|()| demo.links())
        .and_then(|()| demo.delete())
        .and_then(|()| demo.fault());
    std::env::set_current_dir(home)?;
    told?;
    out.say("\nThat was all in a temporary folder. For your own events: foldhost import --help")
}
