"""Word lists for splitting sentences: abbreviations, ordinary words, and words that open a sentence."""


def words(text: str) -> frozenset[str]:
    """Return the set of the words in `text`."""
    return frozenset(text.split())


# Abbreviations that never end a sentence.
NEVER_LAST = words("""
    e.g E.g eg i.e I.e ie cf Cf c.f vs Vs v.s viz w.r.t wrt a.k.a aka resp approx incl ca
    Mr Mrs Ms Dr Prof St Mt Sen Gov Lt Col Sgt Capt
    Fig Figs fig figs Eq Eqs eq eqs Eqn Eqns eqn Ref Refs ref refs Thm Prop Cor Lem Def Sect Ch Chap Vol vol
""")
# Abbreviations that end a sentence only before one of the OPENERS: parts of journals' names, firms, months.
SELDOM_LAST = words("""
    al v pp ibid Ph.D Inc Ltd Corp Jr Bros Dept Univ Inst Gen Rep Ed Eds
    Jan Feb Mar Apr Jun Jul Aug Sep Sept Oct Nov Dec
    Acad Adv Am Amer Anal Ann Annu Appl Arch Assoc Astron Astrophys Biol Bull Chem Comb Combin Comm Commun
    Comp Comput Condens Conf Contemp Cosmol Discr Dyn Eng Eur Europhys Exp Found Funct Geom Geophys Grav Ind
    Inf Instrum Int Intern Invent Jpn Let Lett Lond Mag Magn Mat Mater Math Mech Med Mem Meth Mod Mol Mon Nat
    Natl Not Nucl Numer Opt Philos Phys Probab Proc Prog Publ Quant Res Rev Sci Ser Soc Stat Statist Struct
    Suppl Symp Syst Technol Theo Theor Topol Trans Zh
""")
ABBREVIATIONS = NEVER_LAST | SELDOM_LAST
# Words that are abbreviations when a number follows.
BEFORE_NUMBER = words("no No nos Nos sec Sec Tab App art Art p")
# Words that, with their capital, almost always open a sentence.
OPENERS = words("""
    A About Above According Across After Again All Along Also Although Among An And Another Any As At Based
    Because Before Below Besides Between Beyond Both But By Code Combined Compared Despite Due During Each
    Even Extensive Finally First For From Further Furthermore Given He Hence Her Here His How However I If In
    Indeed Instead It Its Last Lastly Later Let Like Many Meanwhile More Moreover Most Motivated Much My
    Nevertheless Next No None Notably Now On Once One Only Other Our Over Overall Previous Recent Results
    Second Several She Similar Since So Some Still Such That The Their Then There Therefore These They Third
    This Those Though Three Through Thus To Together Two Under Unlike Upon Using We What When Where Whereas
    Whether Which While Why With Within Without Yet You
""")
# These end no sentence before a word in lower case, but may before a capital.
LOWER_CASE_ABBREVIATIONS = words("etc esp subsp const equiv")
# Words of up to four letters that can end a sentence, and are not also abbreviations.
COMMON_SHORT_WORDS = words("""
    able act add age ago air all also are area arm army ask at away baby back bad bag ball band bank be bed been best
    big bill bird bit blue boat body book born boss both box boy boys bus busy buy by call calm came can car card care
    cars case cash cat cats city club code cold come cook cool cost cry cut dad dark data date day days dead deal did
    die diet do does dog dogs done door down draw each earn easy eat else end ends even ever eye eyes face fact fail
    fair fall far farm fast fear feel feet felt few find fine fire fish fit five fix fly food for form four free from
    full fun gain game gave get girl give go goal goes gone good got grow guy guys gym had hair half hand hard harm has
    hate have head hear help her here high him his hit hold home hope hot hour how huge hurt idea into is it job jobs
    join joy just keep key kid kids kind knew know land last late law lazy lead left less lie life like line list live
    long look lose loss lost lot lots love low luck mad made make man many me meal mean meet men mind mine mom mood more
    most move much name near need new news next nice none not note now off old on once one ones only open out over own
    paid pain park part pass past path pay pick plan play poor race rain rate read real rest rich ride risk road role
    room rude rule run sad safe said same save saw say see seen self set shop show shy sick side site size slow so some
    son song soon stay step stop sure take talk task team tell term test text that them then they this time tips to told
    too top town tree trip true try turn two type up us use used user view wait walk wall want war was way ways week
    well went were what when who why wife will win wise wish with word work year yes yet you zero zone
""")
